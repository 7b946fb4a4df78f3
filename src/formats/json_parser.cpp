#include "formats/json_parser.h"

#include <array>
#include <iterator>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "base/mapped_file.h"
#include "formats/bytes.h"

namespace nybble {
namespace {

constexpr int kDeepestNesting = 128;

[[noreturn]] void refuse_nesting() {
  fail_damaged(fmt::format("its JSON is nested more than {} deep", kDeepestNesting));
}

size_t closing_quote(std::string_view text, size_t opening) {
  size_t at = opening + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at;
}

// Checks the nesting, and overwrites each NaN and Infinity, which the parser refuses, with an empty string of the same
// width. Returns their values, by their position among all strings.
std::map<size_t, double> scan(std::string& text) {
  using Limits = std::numeric_limits<double>;
  constexpr auto kWords = std::to_array<std::pair<std::string_view, double>>(
      {{"NaN", Limits::quiet_NaN()}, {"Infinity", Limits::infinity()}, {"-Infinity", -Limits::infinity()}});
  std::map<size_t, double> non_finite;
  size_t strings = 0;
  int64_t depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    for (const auto& [word, value] : kWords) {
      if (text[at] != word.front() || text.compare(at, word.size(), word) != 0) continue;
      text.replace(at, word.size(), fmt::format("{:{}}", "\"\"", word.size()));
      non_finite[strings] = value;
    }
    if (text[at] == '"') {
      at = closing_quote(text, at);
      ++strings;
    } else if (text[at] == ']' || text[at] == '}') {
      --depth;
    } else if ((text[at] == '[' || text[at] == '{') && ++depth > kDeepestNesting) {
      refuse_nesting();
    } else if (text[at] == '\0') {
      fail("it holds a zero byte, so it is not JSON text. Save it again as UTF-8.");
    }
  }
  return non_finite;
}

// The library's message, without its own prefix or its quotation from the file, which has no bound.
std::string reason_of(const nlohmann::json::exception& error) {
  constexpr size_t kLongest = 200;
  std::string_view reason = error.what();
  reason.remove_prefix(reason.find("] ") + 2);
  return printable(reason.substr(0, std::min(reason.find("; last read"), kLongest)));
}

[[noreturn]] void refuse_text(const nlohmann::json::exception& error, size_t size) {
  const auto* const syntax = dynamic_cast<const nlohmann::json::parse_error*>(&error);
  if (syntax != nullptr && syntax->byte > size) fail_truncated("its JSON is unfinished");
  fail("it is not valid JSON: {}. Correct it, or download it again.", reason_of(error));
}

[[noreturn]] void refuse_bare_key() {
  fail("it is not valid JSON: a key has no quotes. Correct it, or download it again.");
}

// The parser's input. The place lies outside it, so that events can tell where they end.
struct TextCursor {
  // NOLINTBEGIN(readability-identifier-naming)
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = char;
  // NOLINTEND(readability-identifier-naming)

  const char** place;

  char operator*() const { return **place; }
  TextCursor& operator++() {
    ++*place;
    return *this;
  }
  bool operator==(const TextCursor& other) const { return *place == *other.place; }
};

class EventReader {
 public:
  EventReader(std::string_view text, FunctionRef<void(const JsonEvent&)> visit) : text_(text), visit_(visit) {}

  // Otherwise the parser calls a function for each byte.
  [[gnu::flatten]] void run() {
    const char* end = text_.data() + text_.size();
    nlohmann::json::sax_parse(TextCursor{&place_}, TextCursor{&end}, this);
  }

  // These are the parser's to call.
  bool null() { return emit({Kind::null}); }
  bool boolean(bool value) { return emit({.kind = Kind::boolean, .integer = value ? 1 : 0}); }
  bool number_integer(int64_t value) { return emit({.kind = Kind::integer, .integer = value}); }
  bool number_unsigned(uint64_t value) {
    return std::in_range<int64_t>(value) ? number_integer(static_cast<int64_t>(value))
                                         : number_float(static_cast<double>(value), std::to_string(value));
  }
  bool number_float(double value, const std::string& written) {
    return emit({.kind = Kind::real, .text = written, .real = value});
  }
  bool string(const std::string& value) { return emit({.kind = Kind::string, .text = value}); }
  bool key(const std::string& value) { return emit({.kind = Kind::key, .text = value}); }
  bool start_array(size_t /*count*/) { return open(Kind::open_list); }
  bool start_object(size_t /*count*/) { return open(Kind::open_object); }
  bool end_object() { return end_array(); }
  bool end_array() {
    --depth_;
    return emit({Kind::close});
  }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const nlohmann::json::exception& error) const {
    refuse_text(error, text_.size());
  }

 private:
  using Kind = JsonEvent::Kind;

  bool open(Kind kind) {
    emit({kind});
    if (++depth_ > kDeepestNesting) refuse_nesting();
    return true;
  }

  bool emit(JsonEvent event) {
    event.depth = depth_;
    event.end = place_ - text_.data();
    visit_(event);
    if (event.end - released_ >= kLargestFolio) {
      release_mapped_pages(std::as_bytes(std::span(text_.substr(released_, event.end - released_))));
      released_ = event.end;
    }
    return true;
  }

  std::string_view text_;
  FunctionRef<void(const JsonEvent&)> visit_;
  const char* place_ = text_.data();
  size_t released_ = 0;
  int depth_ = 0;
};

}  // namespace

nlohmann::json parse_json_tree(std::string text) {
  using Event = nlohmann::json::parse_event_t;
  const std::map<size_t, double> non_finite = scan(text);
  size_t strings = 0;
  const auto restore = [&](int, Event event, nlohmann::json& value) {
    const bool is_string = event == Event::key || (event == Event::value && value.is_string());
    if (!is_string) return true;
    const auto number = non_finite.find(strings++);
    if (number == non_finite.end()) return true;
    if (event == Event::key) refuse_bare_key();
    value = number->second;
    return true;
  };
  try {
    return nlohmann::json::parse(text, non_finite.empty() ? nullptr : nlohmann::json::parser_callback_t(restore));
  } catch (const nlohmann::json::exception& error) {
    refuse_text(error, text.size());
  }
}

void for_each_json_event(std::string_view text, FunctionRef<void(const JsonEvent&)> visit) {
  EventReader(text, visit).run();
}

void for_each_python_json_event(std::string text, FunctionRef<void(const JsonEvent&)> visit) {
  const std::map<size_t, double> non_finite = scan(text);
  size_t strings = 0;
  for_each_json_event(text, [&](const JsonEvent& event) {
    const bool is_string = event.kind == JsonEvent::Kind::key || event.kind == JsonEvent::Kind::string;
    const auto number = is_string ? non_finite.find(strings++) : non_finite.end();
    if (number == non_finite.end()) return visit(event);
    if (event.kind == JsonEvent::Kind::key) refuse_bare_key();
    visit({.kind = JsonEvent::Kind::real, .depth = event.depth, .text = "NaN or Infinity", .real = number->second});
  });
}

}  // namespace nybble
