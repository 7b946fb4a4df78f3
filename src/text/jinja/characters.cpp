#include "text/jinja/characters.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <array>

#include "text/jinja/budget.h"
#include "text/utf8.h"

namespace nybble::text::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = category_of(code);
  return category >= first && category <= last;
}

}  // namespace

Character character_at(std::string_view text, size_t begin) {
  spend(1);
  if (begin >= text.size()) return {kInvalidCharacter, text.size(), text.size()};
  size_t end = begin + 1;
  while (end < text.size() && is_continuation_byte(text[end])) ++end;
  const Utf8Character first = first_character(text.substr(begin));
  return {first.is_whole() && first.size == end - begin ? first.code : kInvalidCharacter, begin, end};
}

Character character_before(std::string_view text, size_t end) {
  if (end == 0) return {kInvalidCharacter, 0, 0};
  size_t begin = end - 1;
  while (begin > 0 && is_continuation_byte(text[begin])) --begin;
  return character_at(text.substr(0, end), begin);
}

std::string utf8_of(char32_t code) {
  std::string bytes;
  append_character(bytes, code);
  return bytes;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_space(char32_t code) {
  return code == '\t' || code == 0x1F || is_line_break(code) || category_of(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_letter(char32_t code) { return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_digit(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }
bool is_lower(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LU; }

bool is_alphanumeric(char32_t code) {
  return is_letter(code) || in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

// utf8proc maps one character to one. The letters that Python expands are those that case folding expands.
std::string in_case(char32_t code, Case wanted) {
  constexpr char32_t kDottedCapitalI = 0x130;
  const auto point = static_cast<int32_t>(code);
  if (wanted == Case::lower) return code == kDottedCapitalI ? "i\u0307" : utf8_of(utf8proc_tolower(point));
  std::array<int32_t, 4> folded{};
  const auto count = utf8proc_decompose_char(point, folded.data(), folded.size(), UTF8PROC_CASEFOLD, nullptr);
  if (count <= 1 || is_upper(code))
    return utf8_of(wanted == Case::upper ? utf8proc_toupper(point) : utf8proc_totitle(point));
  std::string result;
  for (int i = 0; i < count; ++i)
    result += utf8_of(i == 0 || wanted == Case::upper ? utf8proc_toupper(folded[i]) : folded[i]);
  return result;
}

std::string python_escape(char32_t code) {
  const auto number = static_cast<uint32_t>(code);
  if (number < 0x100) return fmt::format("\\x{:02x}", number);
  return number < 0x10000 ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

}  // namespace nybble::text::jinja
