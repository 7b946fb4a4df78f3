// GGUF's quantised types, which interleave codes and scales in blocks. Weights reads them where they lie.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "quant/weight_format.h"

namespace nybble {

// A block's levels as they are stored. Group g has the scale `scale * multiples[g]` and the offset
// `offset * offset_multiples[g]`. Symmetric codes count from the middle one, and the others from 0.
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
  int multiple_bits = 0;  // 0 if its groups share no levels.
  std::optional<CodeTable> table;
  float factor = 1;  // Of every weight. It lets a table's values be integers.
  // Each bit of a code is one bit of the block, or its inverse.
  bool has_plain_codes = true;
  // In place of `read_levels`, where each group has a scale of its own that `scale_type` holds exactly.
  float (*read_scale)(const uint8_t* block, int group) = nullptr;
  DType scale_type = DType::float16;
  Codebook codebook = Codebook::none;

  // F8_E4M3 has neither blocks nor scales.
  bool is_float8() const { return weights == 1; }
};

std::span<const BlockType> block_types();
// Null if nybble does not read that type.
const BlockType* find_block_type(std::string_view name);

}  // namespace nybble
