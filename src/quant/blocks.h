// GGUF's quantised types, which interleave codes and scales in blocks. Weights reads them where they lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace nybble {

constexpr int kMostGroupsPerBlock = 16;

// A block's levels as they are stored. With c a code less the middle code (or the code's entry in the table), a weight
// of group g is
//
//   scale * multiples[g] * c + offset                                 for blocks of one group
//   scale * multiples[g] * code + offset * offset_multiples[g]        for blocks of several that are not symmetric
struct BlockLevels {
  uint16_t scale = 0;  // Both fp16.
  uint16_t offset = 0;
  int8_t multiples[kMostGroupsPerBlock] = {1};
  int8_t offset_multiples[kMostGroupsPerBlock] = {1};
};

struct BlockType {
  std::string_view name;  // "Q4_K"
  int weights;            // In a block.
  int bytes;
  int bits;
  int group;
  bool symmetric;
  void (*read_codes)(const uint8_t* block, uint8_t* codes);
  BlockLevels (*read_levels)(const uint8_t* block);
  const int8_t* table = nullptr;  // The values of the 16 codes, where they are not evenly spaced.
};

std::span<const BlockType> block_types();
// Null if nybble does not read that type.
const BlockType* find_block_type(std::string_view name);

}  // namespace nybble
