// Levels that take a byte each: a block of groups has an fp16 scale and offset, and each group int8 multiples of them.
#pragma once

#include <span>
#include <vector>

#include "quant/weights.h"

namespace nybble {

constexpr int64_t kTwoLevelGroup = 32;
constexpr int kMostTwoLevelBits = 6;

// The most that divide a row into whole blocks. It is 1 if two levels do not suit the matrix, or would save little.
int groups_per_block_for(const WeightShape& shape);

struct TwoLevelRow {
  float factor = 1;
  std::vector<BlockLevels> blocks;
};

// Moves a row's `levels` to the best that the format can hold nearby. `importance` is as for search_levels.
TwoLevelRow settle_two_levels(const WeightFormat& format, std::span<const float> weights,
                              std::span<const float> importance, std::span<Levels> levels);

// Leaves the row's factor to the caller.
void store_two_levels(const TwoLevelRow& levels, int64_t row, Weights& weights);

}  // namespace nybble
