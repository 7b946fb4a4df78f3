#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace nybble::text {

constexpr char32_t kReplacementCharacter = 0xFFFD;
constexpr std::string_view kReplacementBytes = "\xEF\xBF\xBD";

struct Utf8Character {
  enum class State : uint8_t { whole, cut_short, invalid };

  char32_t code = kReplacementCharacter;
  uint8_t size = 1;  // If not whole, the bytes that the Unicode standard replaces with one U+FFFD.
  State state = State::invalid;

  bool is_whole() const { return state == State::whole; }
};

constexpr bool is_continuation_byte(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

// `bytes` is not empty. Overlong forms, surrogates and codes past U+10FFFF are invalid.
constexpr Utf8Character first_character(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes.front());
  if (lead < 0x80) return {lead, 1, Utf8Character::State::whole};
  if (lead < 0xC2 || lead > 0xF4) return {};

  const auto size = static_cast<uint8_t>(2 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0));
  uint8_t low = 0x80;
  uint8_t high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xF4) high = 0x8F;

  char32_t code = lead & (0x7F >> size);
  for (uint8_t at = 1; at < size; ++at, low = 0x80, high = 0xBF) {
    if (at == bytes.size()) return {.size = at, .state = Utf8Character::State::cut_short};
    const auto next = static_cast<uint8_t>(bytes[at]);
    if (next < low || next > high) return {.size = at};
    code = code << 6 | (next & 0x3F);
  }
  return {code, size, Utf8Character::State::whole};
}

// `bytes` is not empty.
constexpr Utf8Character last_character(std::string_view bytes) {
  size_t size = 1;
  while (size < 4 && size < bytes.size() && is_continuation_byte(bytes[bytes.size() - size])) ++size;
  const Utf8Character character = first_character(bytes.substr(bytes.size() - size));
  return character.size == size ? character : Utf8Character{};
}

// The length of the longest prefix that is valid UTF-8.
constexpr size_t valid_utf8_size(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Utf8Character character = first_character(bytes.substr(at));
    if (!character.is_whole()) break;
    at += character.size;
  }
  return at;
}

inline void append_character(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int continuations = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>(0xFF80U >> continuations | code >> (6 * continuations));
  for (int shift = 6 * (continuations - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80 | (code >> shift & 0x3F));
  }
}

}  // namespace nybble::text
