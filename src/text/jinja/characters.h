// Code points, classed as Python classes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace nybble::text::jinja {

constexpr char32_t kInvalidCharacter = 0xFFFFFFFF;

struct Character {
  char32_t code;
  size_t begin;
  size_t end;
};

// A character is a byte and the continuation bytes after it, so that even invalid UTF-8 divides one way only.
Character character_at(std::string_view text, size_t begin);
Character character_before(std::string_view text, size_t end);
std::string utf8_of(char32_t code);

// For `for (const Character character : Characters(text))`.
class Characters {
 public:
  struct End {};

  explicit Characters(std::string_view text) : text_(text), current_(character_at(text, 0)) {}

  Characters begin() const { return *this; }
  static End end() { return {}; }
  bool operator==(End) const { return current_.begin == text_.size(); }
  Character operator*() const { return current_; }
  void operator++() { current_ = character_at(text_, current_.end); }

 private:
  std::string_view text_;
  Character current_;
};

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
inline bool is_cased(char32_t code) { return is_lower(code) || is_upper(code); }

enum class Case : uint8_t { lower, upper, title };

// May be several characters: ß gives SS.
std::string in_case(char32_t code, Case wanted);

// \xe9, \u2028 or \U0001f30d.
std::string python_escape(char32_t code);

}  // namespace nybble::text::jinja
