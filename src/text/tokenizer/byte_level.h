// Byte-level vocabularies spell each byte with one visible character.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/utf8.h"

namespace nybble::text {

struct ByteAlphabet {
  static constexpr char16_t kEnd = 0x144;

  std::array<char16_t, 256> code_of_byte{};
  std::array<int16_t, kEnd> byte_of_code{};  // -1 where there is none.

  // Visible Latin-1 characters stand for themselves, and the others follow in order from U+0100.
  constexpr ByteAlphabet() {
    byte_of_code.fill(-1);
    char16_t next = 0x100;
    for (char16_t byte = 0; byte < 0x100; ++byte) {
      const bool is_visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of_byte[byte] = is_visible ? byte : next++;
      byte_of_code[code_of_byte[byte]] = static_cast<int16_t>(byte);
    }
  }
};

inline constexpr ByteAlphabet kByteAlphabet;

inline std::string to_byte_level(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_character(spelling, kByteAlphabet.code_of_byte[static_cast<uint8_t>(byte)]);
  return spelling;
}

// Nothing if a character is not of the alphabet.
inline std::optional<std::string> from_byte_level(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Character character = first_character(spelling);
    if (character.code >= ByteAlphabet::kEnd || kByteAlphabet.byte_of_code[character.code] < 0) return std::nullopt;
    bytes += static_cast<char>(kByteAlphabet.byte_of_code[character.code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

}  // namespace nybble::text
