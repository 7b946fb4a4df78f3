#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "quant/weights.h"

namespace nybble::conformance {

// Random bytes. A block is drawn again until its weights are of about 1, which its scales seldom allow.
inline Weights random_blocks(const BlockType& type, const WeightShape& shape, uint32_t seed) {
  std::mt19937 generator(seed);
  const Tensor bytes = Tensor::zeros(DType::uint8, {shape.size() / type.weights * type.bytes});
  const Tensor block = Tensor::zeros(DType::uint8, {type.bytes});
  const Weights alone = Weights::from_blocks(type, block, {.rows = 1, .channels = type.weights});
  const auto largest_value =
      static_cast<float>(type.table ? std::ranges::max(*type.table) : 1 << type.bits) * type.factor;
  const auto is_moderate = [&] {
    if (type.is_float8()) return std::abs(float8_value(block.values<uint8_t>()[0])) <= 2;
    float largest = 0;
    for (int64_t group = 0; group < alone.format.groups_per_row(); ++group) {
      const Levels levels = alone.levels(0, group);
      const float size = std::abs(levels.scale) * largest_value + std::abs(levels.offset);
      if (!(size <= 2)) return false;
      largest = std::max(largest, size);
    }
    return largest > 0.01f;
  };
  for (int64_t first = 0; first < bytes.size(); first += type.bytes) {
    do {
      for (uint8_t& byte : block.mutable_values<uint8_t>()) byte = static_cast<uint8_t>(generator());
    } while (!is_moderate());
    std::ranges::copy(block.values<uint8_t>(), bytes.mutable_values<uint8_t>().begin() + first);
  }
  return Weights::from_blocks(type, bytes, shape);
}

}  // namespace nybble::conformance
