#include "formats/text.h"

#include <utf8cpp/utf8.h>

#include <iterator>

#include "formats/bytes.h"

namespace nybble {

bool has_utf16_mark(std::string_view bytes) { return bytes.starts_with("\xFE\xFF") || bytes.starts_with("\xFF\xFE"); }

std::string as_utf8(std::string_view bytes) {
  if (!has_utf16_mark(bytes)) return std::string(bytes.substr(bytes.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0));
  if (bytes.size() % 2 != 0) fail_truncated("its UTF-16 text ends in the middle of a character");
  std::u16string units;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    const auto unit = load_unaligned<uint16_t>(&bytes[at]);
    units += static_cast<char16_t>(bytes.front() == '\xFE' ? __builtin_bswap16(unit) : unit);
  }
  std::string text;
  try {
    utf8::utf16to8(units.begin(), units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    fail("its UTF-16 text holds half of a character. Save it again as UTF-8.");
  }
  return text;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    uint8_t byte = 0;
    const bool is_escape =
        text[at] == '%' &&
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() == 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

std::optional<std::string> base64_decoded(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : trimmed(text, "= \r\n")) {
    if (letter == '\r' || letter == '\n') continue;
    const int digit = letter >= 'A' && letter <= 'Z'   ? letter - 'A'
                      : letter >= 'a' && letter <= 'z' ? letter - 'a' + 26
                      : letter >= '0' && letter <= '9' ? letter - '0' + 52
                      : letter == '+' || letter == '-' ? 62
                      : letter == '/' || letter == '_' ? 63
                                                       : -1;
    if (digit < 0) return std::nullopt;
    bits = bits << 6 | digit;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

}  // namespace nybble
