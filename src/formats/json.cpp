#include "formats/json.h"

#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <type_traits>

#include "formats/bytes.h"
#include "formats/sniff.h"
#include "formats/text.h"

namespace nybble {
namespace {

constexpr int kDeepestNesting = 128;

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
      fail_damaged(fmt::format("its JSON is nested more than {} deep", kDeepestNesting));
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

nlohmann::json parse_text(std::string text) {
  using Event = nlohmann::json::parse_event_t;
  const std::map<size_t, double> non_finite = scan(text);
  size_t strings = 0;
  const auto restore = [&](int, Event event, nlohmann::json& value) {
    const bool is_string = event == Event::key || (event == Event::value && value.is_string());
    if (!is_string) return true;
    const auto number = non_finite.find(strings++);
    if (number == non_finite.end()) return true;
    if (event == Event::key) fail("it is not valid JSON: a key has no quotes. Correct it, or download it again.");
    value = number->second;
    return true;
  };
  try {
    return nlohmann::json::parse(text, non_finite.empty() ? nullptr : nlohmann::json::parser_callback_t(restore));
  } catch (const nlohmann::json::exception& error) {
    const auto* const syntax = dynamic_cast<const nlohmann::json::parse_error*>(&error);
    if (syntax != nullptr && syntax->byte > text.size()) fail_truncated("its JSON is unfinished");
    fail("it is not valid JSON: {}. Correct it, or download it again.", reason_of(error));
  }
}

std::string summary_of(const nlohmann::json& value) {
  constexpr size_t kLongest = 60;
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::optional<int64_t> integer_of(const nlohmann::json& value) {
  if (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>())) return std::nullopt;
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number_float()) return std::nullopt;
  const auto real = value.get<double>();
  if (real == std::trunc(real) && std::abs(real) <= 0x1p53) return static_cast<int64_t>(real);
  return std::nullopt;
}

}  // namespace

struct Json::Document {
  std::string name;
  nlohmann::json root;
  mutable ReadSettings read;
};

Json::Json(std::shared_ptr<const Document> document, const nlohmann::json& value, std::string path)
    : document_(std::move(document)), value_(&value), path_(std::move(path)) {}

Json Json::parse(const Blob& file) {
  refuse_placeholder(file);
  const auto document = std::make_shared<Document>();
  document->name = file.name;
  document->root = in_context(file.name, [&] { return parse_text(as_utf8(file.text())); });
  return {document, document->root, ""};
}

const std::string& Json::file_name() const { return document_->name; }

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_boolean() const { return value_->is_boolean(); }
bool Json::is_number() const { return value_->is_number(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_array() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }

template <class T>
T Json::as() const {
  if constexpr (std::is_same_v<T, bool>) {
    if (!value_->is_boolean()) refuse("true or false");
    return value_->get<bool>();
  } else if constexpr (std::is_same_v<T, int64_t>) {
    const std::optional<int64_t> integer = integer_of(*value_);
    if (!integer) refuse("an integer");
    return *integer;
  } else if constexpr (std::is_same_v<T, double>) {
    if (!is_number()) refuse("a number");
    return value_->get<double>();
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (!is_string()) refuse("a string");
    return value_->get<std::string>();
  } else {
    T values;
    for (const Json& item : items()) values.push_back(item.as<typename T::value_type>());
    return values;
  }
}

template bool Json::as() const;
template int64_t Json::as() const;
template double Json::as() const;
template std::string Json::as() const;
template std::vector<int64_t> Json::as() const;
template std::vector<double> Json::as() const;
template std::vector<std::string> Json::as() const;

bool Json::is_off() const {
  if (is_boolean()) return !as<bool>();
  if (is_number()) return as<double>() == 0;
  return is_string() ? as<std::string>().empty() : value_->empty();
}

std::string Json::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
}

Json Json::member(std::string_view key, const nlohmann::json& value) const { return {document_, value, path_of(key)}; }

std::optional<Json> Json::find(std::string_view key) const {
  if (!is_object()) refuse("an object");
  const auto found = value_->find(std::string(key));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  Json value = member(key, *found);
  document_->read.add(value.path_);
  return value;
}

bool Json::has(std::string_view key) const {
  if (!is_object()) refuse("an object");
  return value_->contains(std::string(key));
}

Json Json::at(std::string_view key) const {
  if (std::optional<Json> found = find(key)) return *std::move(found);
  fail("{}: '{}' is missing. Add it, or download the file again.", document_->name, printable(path_of(key)));
}

std::vector<Json> Json::items() const {
  if (!is_array()) refuse("a list");
  std::vector<Json> result;
  result.reserve(value_->size());
  for (const nlohmann::json& item : *value_)
    result.push_back({document_, item, fmt::format("{}[{}]", path_, result.size())});
  return result;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  if (!is_object()) refuse("an object");
  std::vector<std::pair<std::string, Json>> result;
  result.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>())
    result.emplace_back(key, member(key, value));
  return result;
}

std::vector<std::string> Json::unread(IsHarmless is_harmless) const {
  std::vector<std::string> present;
  for (const auto& [key, value] : members()) {
    if (!value.is_null()) present.push_back(value.path_);
  }
  const size_t key_start = path_of("").size();
  return document_->read.unread(std::move(present),
                                [&](std::string_view path) { return is_harmless(path.substr(key_start)); });
}

void Json::refuse(std::string_view expected) const {
  const std::string subject = path_.empty() ? "its content" : fmt::format("'{}'", printable(path_));
  fail("{}: {} is {}, but must be {}. Correct it, or download the file again.", document_->name, subject,
       summary_of(*value_), expected);
}

}  // namespace nybble
