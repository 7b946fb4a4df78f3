#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::text {

// SentencePiece's precompiled normalisation rules:
//   u32 size, then `size` bytes of a double-array trie, then the replacements, each ending in a zero byte.
class CharacterMap {
 public:
  // Nothing if the sizes do not fit together.
  static std::optional<CharacterMap> parse(std::string_view bytes);

  std::string apply(std::string_view text) const;

 private:
  // For the shortest prefix of `key` that has a rule.
  std::optional<std::string_view> replacement_for(std::string_view key) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace nybble::text
