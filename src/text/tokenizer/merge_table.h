#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace nybble::text {

struct Merge {
  uint32_t rank = 0;  // The least goes first.
  TokenId result = kNoToken;
};

// BPE's list of merges, by the pair that each joins.
class MergeTable {
 public:
  // Has room for `count`. The right token of a merge loses `continuation_prefix`.
  MergeTable(const Vocabulary& vocabulary, size_t count, std::string continuation_prefix = "");

  // In order of rank. Fails if either token, or what they make, is not in the vocabulary.
  void add(std::string_view left, std::string_view right);
  // The two with a space between them.
  void add(std::string_view line);

  // Its result is kNoToken if there is none.
  Merge find(TokenId left, TokenId right) const { return slots_[slot_of(left, right)].merge; }

 private:
  struct Slot {
    TokenId left = kNoToken;
    TokenId right = kNoToken;
    Merge merge;
  };

  size_t slot_of(TokenId left, TokenId right) const {
    const uint64_t pair = static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
    size_t slot = (pair * 0x9E3779B97F4A7C15 >> 32) * slots_.size() >> 32;
    while (slots_[slot].left != kNoToken && (slots_[slot].left != left || slots_[slot].right != right)) {
      if (++slot == slots_.size()) slot = 0;
    }
    return slot;
  }

  TokenId required(std::string_view spelling) const;

  const Vocabulary* vocabulary_;
  std::string continuation_prefix_;
  std::vector<Slot> slots_;  // Open addressing.
  uint32_t count_ = 0;
  std::string joined_;
};

}  // namespace nybble::text
