#include "answers/value_reader.h"

#include <cctype>
#include <utility>

#include "answers/held_text.h"

namespace nybble::answers {
namespace {

bool is_in_word(char byte) {
  return std::isalnum(static_cast<uint8_t>(byte)) != 0 || byte == '.' || byte == '+' || byte == '-';
}

std::string_view as_json_word(std::string_view word) {
  if (word == "True") return "true";
  if (word == "False") return "false";
  return word == "None" ? "null" : word;
}

}  // namespace

bool ValueReader::read(std::string_view& text, std::string& json, bool is_last) {
  if (std::exchange(owes_quote_, false)) json += '"';
  while (string_ != nullptr ? read_string(text, json, is_last) : read_token(text, json, is_last)) {
    if (string_ == nullptr && brackets_.empty()) return true;
  }
  return false;
}

bool ValueReader::read_string(std::string_view& text, std::string& json, bool is_last) {
  const std::string_view closing = string_->closing;
  while (true) {
    const size_t end = string_->is_raw ? find_word_or_start(text, closing, is_last)
                                       : std::min(text.find_first_of(std::string{closing.front(), '\\'}), text.size());
    json += json_escaped(text.substr(0, end));
    text.remove_prefix(end);
    if (text.starts_with(closing)) break;
    if (string_->is_raw || text.size() < 2) return false;
    json += text[1] == '\'' ? "'" : text.substr(0, 2);
    text.remove_prefix(2);
  }
  text.remove_prefix(closing.size());
  json += '"';
  string_ = nullptr;
  return true;
}

bool ValueReader::read_token(std::string_view& text, std::string& json, bool is_last) {
  if (text.empty()) return false;
  for (const grammar::StringSyntax& syntax : syntax_->strings) {
    if (may_become(text, syntax.opening, is_last)) return false;
    if (!text.starts_with(syntax.opening)) continue;
    text.remove_prefix(syntax.opening.size());
    json += '"';
    string_ = &syntax;
    expects_key_ = false;
    return true;
  }
  const char first = text.front();
  size_t size = 1;
  if (expects_key_ && first != '}' && kWhiteSpace.find(first) == std::string_view::npos) {
    size = text.find(':');
    if (size == std::string_view::npos) return false;
    json += '"' + json_escaped(text.substr(0, size)) + '"';
    expects_key_ = false;
  } else if (is_in_word(first)) {
    size = std::ranges::find_if_not(text, is_in_word) - text.begin();
    if (size == text.size()) return false;
    json += as_json_word(text.substr(0, size));
  } else {
    json += first;
    if (first == '{' || first == '[') brackets_ += first;
    if ((first == '}' || first == ']') && !brackets_.empty()) brackets_.pop_back();
    if (kWhiteSpace.find(first) == std::string_view::npos)
      expects_key_ = (first == '{' || first == ',') && brackets_.ends_with('{');
  }
  text.remove_prefix(size);
  return true;
}

}  // namespace nybble::answers
