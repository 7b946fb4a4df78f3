#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::text {

// JSON holds a character map in Base64. Nothing if `text` is not that.
std::optional<std::string> from_base64(std::string_view text);

// SentencePiece's precompiled normalisation rules:
//   u32 size, then `size` bytes of a double-array trie, then the replacements, each ending in a zero byte.
class CharacterMap {
 public:
  // Nothing if the sizes do not fit together.
  static std::optional<CharacterMap> parse(std::string_view bytes);

  // As SentencePiece does it: always the longest rule, and none where one of `kept` stands.
  std::string apply_longest(std::string_view text, std::span<const std::string> kept = {}) const;
  // As the tokenizers package does it: a short grapheme as a whole, and any other character by character.
  std::string apply_by_grapheme(std::string_view text) const;

 private:
  struct Rule {
    size_t size = 0;  // Of what it replaces.
    std::string_view replacement;
  };

  // For the shortest or the longest prefix of `key` that has one.
  std::optional<Rule> rule_for(std::string_view key, bool longest = false) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace nybble::text
