#include "text/tokenizer/character_map.h"

#include <algorithm>
#include <cstring>

#include "text/tokenizer/unicode.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

// A leaf has bit 31 set and holds an offset into the replacements. Any other unit:
//   bits 0-7:   the byte that leads here
//   bit 8:      a key ends here
//   bits 10-30: the offset, shifted by 8 more if bit 9 is set
// A unit's children lie at its index ^ offset ^ byte, and its leaf at index ^ offset.
constexpr uint32_t kLeafBit = 1U << 31;
constexpr uint32_t unit_label(uint32_t unit) { return unit & (kLeafBit | 0xFF); }
constexpr bool unit_ends_key(uint32_t unit) { return (unit & 0x100) != 0; }
constexpr uint32_t unit_offset(uint32_t unit) { return (unit >> 10) << ((unit & 0x200) != 0 ? 8 : 0); }

}  // namespace

std::optional<std::string> from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0;
  int held = 0;
  for (const char letter : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t digit = kDigits.find(letter);
    if (digit == std::string_view::npos) return std::nullopt;
    bits = bits << 6 | digit;
    held += 6;
    if (held < 8) continue;
    held -= 8;
    bytes += static_cast<char>(bits >> held);
  }
  return bytes;
}

std::optional<CharacterMap> CharacterMap::parse(std::string_view bytes) {
  uint32_t size = 0;
  if (bytes.size() < sizeof(size)) return std::nullopt;
  std::memcpy(&size, bytes.data(), sizeof(size));
  bytes.remove_prefix(sizeof(size));
  if (size == 0 || size > bytes.size() || size % sizeof(uint32_t) != 0) return std::nullopt;

  CharacterMap map;
  map.units_.resize(size / sizeof(uint32_t));
  std::memcpy(map.units_.data(), bytes.data(), size);
  map.replacements_ = bytes.substr(size);
  return map;
}

std::optional<CharacterMap::Rule> CharacterMap::rule_for(std::string_view key, bool longest) const {
  // A damaged trie can have a loop.
  constexpr size_t kLongestKey = 64;
  std::optional<Rule> rule;
  size_t index = unit_offset(units_.front());
  for (size_t size = 1; size <= std::min(key.size(), kLongestKey) && (longest || !rule); ++size) {
    const auto byte = static_cast<uint8_t>(key[size - 1]);
    index ^= byte;
    if (byte == 0 || index >= units_.size() || unit_label(units_[index]) != byte) break;
    const uint32_t unit = units_[index];
    index ^= unit_offset(unit);
    if (!unit_ends_key(unit)) continue;
    if (index >= units_.size() || (units_[index] & ~kLeafBit) > replacements_.size()) break;
    rule = {size, replacements_.c_str() + (units_[index] & ~kLeafBit)};
  }
  return rule;
}

std::string CharacterMap::apply_longest(std::string_view text, std::span<const std::string> kept) const {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    std::string_view same;
    for (const std::string& spelling : kept) {
      if (spelling.size() > same.size() && text.starts_with(spelling)) same = spelling;
    }
    const std::optional<Rule> rule = same.empty() ? rule_for(text, /*longest=*/true) : std::nullopt;
    if (same.empty()) same = text.substr(0, first_character(text).size);
    result += rule ? rule->replacement : same;
    text.remove_prefix(rule ? rule->size : same.size());
  }
  return result;
}

std::string CharacterMap::apply_by_grapheme(std::string_view text) const {
  constexpr size_t kLongestWholeGrapheme = 5;
  std::string result;
  result.reserve(text.size());
  for_each_grapheme(text, [&](std::string_view grapheme) {
    if (const auto whole = grapheme.size() <= kLongestWholeGrapheme ? rule_for(grapheme) : std::nullopt) {
      result += whole->replacement;
      return;
    }
    while (!grapheme.empty()) {
      const std::string_view character = grapheme.substr(0, first_character(grapheme).size);
      const std::optional<Rule> rule = rule_for(character);
      result += rule ? rule->replacement : character;
      grapheme.remove_prefix(character.size());
    }
  });
  return result;
}

}  // namespace nybble::text
