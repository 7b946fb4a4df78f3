#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/from_chars.h"

namespace nybble {

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

bool has_utf16_mark(std::string_view bytes);
// By the byte order mark, which the result lacks. Without one, the text is UTF-8 already.
std::string as_utf8(std::string_view bytes);

inline std::string_view trimmed(std::string_view text, std::string_view padding = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

// ASCII only, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return result;
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// With each %XX as its byte.
std::string percent_decoded(std::string_view text);

// In either alphabet, with or without padding and line breaks. Nothing if it has another character.
std::optional<std::string> base64_decoded(std::string_view text);

// Nothing unless all of `text` is one decimal number.
inline std::optional<uint64_t> parse_unsigned(std::string_view text) {
  uint64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = number_from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace nybble
