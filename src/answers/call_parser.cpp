#include "answers/call_parser.h"

#include <cctype>

#include "answers/held_text.h"
#include "grammar/matcher.h"

namespace nybble::answers {
namespace {

constexpr size_t kNoMatch = SIZE_MAX;
constexpr size_t kUndecided = SIZE_MAX - 1;

// How much of the text the pattern takes.
size_t matched_size(std::string_view pattern, std::string_view text) {
  size_t at = 0;
  for (const char expected : pattern) {
    const bool is_placeholder = expected == CallFormat::kId || expected == CallFormat::kNumber;
    while (is_placeholder && at < text.size() && std::isalnum(static_cast<uint8_t>(text[at])) != 0) ++at;
    if (at == text.size()) return kUndecided;
    if (!is_placeholder && text[at++] != expected) return kNoMatch;
  }
  return at;
}

// A parameter's schema, as the grammar had it.
class Parameter {
 public:
  Parameter(const Tool& tool, const CallFormat& format, std::string_view key)
      : characters_(*grammar_), writer_(*grammar_, characters_, tool.parameters, format.schema_style()), key_(key) {}

  grammar::Types types() { return writer_.property_types(key_); }

  bool has_value_spelled(std::string_view text) {
    const grammar::Node end =
        writer_.add_property_value(grammar::Grammar::kRoot, key_, grammar::kAnyType & ~grammar::kString);
    grammar_->link(end, grammar::Grammar::kEnd);
    return grammar_->finish() && grammar::matches(grammar_, text);
  }

 private:
  std::shared_ptr<grammar::Grammar> grammar_ = std::make_shared<grammar::Grammar>();
  grammar::CharacterWriter characters_;
  grammar::SchemaWriter writer_;
  std::string_view key_;
};

}  // namespace

void CallParser::read(std::string_view& text, bool is_last, std::vector<ToolCall>& parts) {
  text_ = text;
  is_last_ = is_last;
  parts_ = &parts;
  while (place_ != Place::end && step()) {
  }
  text = place_ == Place::end ? std::string_view() : text_;
}

std::string& CallParser::arguments() {
  if (parts_->empty() || parts_->back().index != calls_ - 1) parts_->push_back({.index = calls_ - 1});
  return parts_->back().arguments;
}

std::optional<size_t> CallParser::take(const std::vector<std::string>& patterns) {
  std::optional<size_t> longest;
  size_t longest_size = 0;
  for (size_t index = 0; index < patterns.size(); ++index) {
    const size_t size = matched_size(patterns[index], text_);
    if (size == kUndecided && !is_last_) return std::nullopt;
    is_cut_short_ |= size == kUndecided;
    if (size >= kUndecided || (longest && size <= longest_size)) continue;
    longest = index;
    longest_size = size;
  }
  if (!longest) place_ = Place::end;
  text_.remove_prefix(longest_size);
  return longest;
}

bool CallParser::step() {
  const auto go_after = [&](const std::vector<std::string>& patterns, Place next) {
    if (!take(patterns)) return false;
    place_ = next;
    return true;
  };
  switch (place_) {
    case Place::opening: return go_after({std::string(format_->after_trigger())}, Place::name);
    case Place::name: return read_name();
    case Place::after_name:
      if (format_->arguments) return read_next(false);
      value_.emplace(format_->values);
      return go_after(format_->before_json, Place::value);
    case Place::key: return read_key();
    case Place::value_start: return read_value_start();
    case Place::value: return read_value();
    case Place::text_or_value: return read_text_or_value();
    case Place::after_value: return go_after({format_->arguments.value().after_value}, Place::next);
    default: return read_next(true);
  }
}

bool CallParser::read_name() {
  std::vector<std::string> names;
  names.reserve(tools_.size());
  for (const Tool& tool : tools_) names.push_back(tool.name);
  const std::optional<size_t> index = take(names);
  if (!index) return false;
  tool_ = &tools_[*index];
  parts_->push_back({.name = tool_->name, .index = calls_++});
  place_ = Place::after_name;
  return true;
}

bool CallParser::read_next(bool has_arguments) {
  const std::optional<grammar::ArgumentSyntax>& syntax = format_->arguments;
  const std::string start = has_arguments ? "" : syntax.value().empty;
  std::vector<std::string> patterns = {start + format_->closing};
  std::vector<Place> places = {Place::end};
  if (format_->between) {
    patterns.push_back(start + *format_->between);
    places.push_back(Place::name);
  }
  if (syntax) {
    patterns.push_back(has_arguments ? syntax->separator : syntax->opening);
    places.push_back(Place::key);
  }
  const std::optional<size_t> index = take(patterns);
  if (!index) return false;
  place_ = places[*index];
  if (syntax && place_ == Place::key) arguments() += has_arguments ? ", " : "{";
  if (syntax && place_ != Place::key) arguments() += has_arguments ? "}" : "{}";
  return true;
}

bool CallParser::read_key() {
  const std::string& ending = format_->arguments.value().before_value;
  const size_t size = text_.find(ending.front());
  if (size == std::string_view::npos) return false;
  key_ = text_.substr(0, size);
  text_.remove_prefix(size);
  arguments() += '"' + json_escaped(key_) + "\": ";
  place_ = Place::value_start;
  return true;
}

bool CallParser::read_value_start() {
  const grammar::ArgumentSyntax& syntax = format_->arguments.value();
  std::vector<std::string> patterns = {syntax.before_value};
  for (const grammar::StringSyntax& string : syntax.strings) patterns.push_back(string.opening);
  const std::optional<size_t> index = take(patterns);
  if (!index) return false;
  place_ = Place::value;
  const grammar::StringSyntax* string = *index > 0 ? &syntax.strings[*index - 1] : nullptr;
  // Where text has no quotes, only the schema tells it from other values.
  if (string == nullptr && syntax.strings.front().opening == syntax.before_value) {
    const grammar::Types types = Parameter(*tool_, *format_, key_).types();
    if (types == grammar::kString) string = &syntax.strings.front();
    if (types != grammar::kString && (types & grammar::kString) != 0) place_ = Place::text_or_value;
  }
  value_.emplace(format_->values, string);
  is_in_text_ = string != nullptr;
  return true;
}

bool CallParser::read_value() {
  std::string json;
  const bool has_ended = value_.value().read(text_, json, is_last_);
  if (!json.empty()) arguments() += json;
  if (has_ended) place_ = format_->arguments && !is_in_text_ ? Place::after_value : Place::next;
  return has_ended;
}

bool CallParser::read_text_or_value() {
  const std::string& closing = format_->arguments.value().after_value;
  const size_t size = find_word_or_start(text_, closing, is_last_);
  undecided_ += text_.substr(0, size);
  text_.remove_prefix(size);
  if (!text_.starts_with(closing)) return false;
  if (Parameter(*tool_, *format_, key_).has_value_spelled(undecided_)) {
    std::string_view value = undecided_ += closing;
    value_.value().read(value, arguments(), /*is_last=*/true);
  } else {
    arguments() += '"' + json_escaped(undecided_) + '"';
  }
  undecided_.clear();
  place_ = Place::after_value;
  return true;
}

}  // namespace nybble::answers
