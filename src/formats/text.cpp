#include "formats/text.h"

#include "formats/bytes.h"
#include "formats/sniff.h"

namespace nybble {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) return text.push_back(static_cast<char>(code));
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text.push_back(static_cast<char>(0xFF80 >> trailing | code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text.push_back(static_cast<char>(0x80 | (code >> (6 * i) & 0x3F)));
}

// A lone surrogate becomes invalid UTF-8, for the reader of the text to deal with.
std::string utf16_to_utf8(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) fail_truncated("its UTF-16 text ends in the middle of a character");
  const auto unit = [&](size_t at) -> uint32_t {
    const auto value = load_unaligned<uint16_t>(&bytes[at]);
    return big_endian ? __builtin_bswap16(value) : value;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 2 < bytes.size() && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

// Text nearly always starts with an ASCII character, so even without a mark the place of a zero byte tells the order.
std::string as_utf8(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF") || bytes.starts_with('\0');
  const bool little_endian = bytes.starts_with("\xFF\xFE") || bytes.find('\0') == 1;
  std::string text = big_endian || little_endian ? utf16_to_utf8(bytes, big_endian) : std::string(bytes);
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  return text;
}

}  // namespace nybble
