#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/token_id.h"

namespace nybble::text {

constexpr TokenId kNoToken = -1;

struct TokenTraits {
  bool is_added : 1 = false;    // Looked for in the text before that is split into words.
  bool is_special : 1 = false;  // Left out of decoded text.
  bool is_control : 1 = false;  // Gives a prompt its structure, so a user's text must never turn into it.
  bool is_outside : 1 = false;  // No part of what words are spelled with.
};

// Spellings by id and ids by spelling, in flat tables. Ids may have gaps.
class Vocabulary {
 public:
  // Bounds the memory that a damaged id can claim.
  static constexpr int64_t kMostTokens = 1 << 22;

  // Of two tokens with one spelling, the later is found. Earlier results of `spelling` dangle.
  void set(int64_t id, std::string_view spelling);

  TokenId size() const { return static_cast<TokenId>(entries_.size()); }
  bool has(int64_t id) const { return id >= 0 && id < size(); }
  // Empty for a gap.
  std::string_view spelling(TokenId id) const { return {bytes_.data() + entries_[id].offset, entries_[id].size}; }
  TokenTraits traits(TokenId id) const { return entries_[id].traits; }
  TokenTraits& traits(TokenId id) { return entries_[id].traits; }

  // kNoToken if there is none.
  TokenId find(std::string_view spelling) const;
  // Whether a word may be spelled with this token.
  bool is_piece(TokenId id) const;
  TokenId find_piece(std::string_view spelling) const;

 private:
  struct Entry {
    uint32_t offset = 0;
    uint16_t size = 0;
    TokenTraits traits;
  };

  size_t slot_of(std::string_view spelling) const;
  void grow();

  std::string bytes_;
  std::vector<Entry> entries_;
  // Open addressing; the size is a power of two, and at most half are used.
  std::vector<TokenId> slots_ = std::vector<TokenId>(16, kNoToken);
  size_t used_slots_ = 0;
};

// The tokens <0x00> to <0xFF>, which spell what has no token of its own.
class ByteTokens {
 public:
  // Has none unless `enabled`.
  ByteTokens(const Vocabulary& vocabulary, bool enabled);

  bool can_spell(std::string_view bytes) const;
  TokenId operator[](char byte) const { return ids_[static_cast<uint8_t>(byte)]; }

 private:
  std::array<TokenId, 256> ids_{};
};

}  // namespace nybble::text
