#pragma once

#include <cstring>
#include <random>

#include "base/half.h"
#include "quant/weights.h"

namespace nybble::conformance {

// Random bytes, but for fp16 scales and offsets that are finite and give weights of about 1.
inline Weights random_blocks(const BlockType& type, const WeightShape& shape, uint32_t seed) {
  std::mt19937 generator(seed);
  const Tensor bytes = Tensor::zeros(DType::uint8, {shape.size() / type.weights * type.bytes});
  for (uint8_t& byte : bytes.mutable_values<uint8_t>()) byte = static_cast<uint8_t>(generator());
  const int halves = type.symmetric ? 1 : 2;
  const bool levels_come_last = type.group == 16;
  const auto largest = static_cast<float>((type.table ? 128 : 1 << type.bits) << type.multiple_bits);
  for (int64_t block = 0; block < bytes.size(); block += type.bytes) {
    for (int64_t i = 0; i < halves; ++i) {
      const uint16_t half = float_to_half((static_cast<float>(generator() % 2001) / 1000 - 1) / largest);
      std::memcpy(bytes.mutable_data() + block + (levels_come_last ? type.bytes - 2 * halves : 0) + 2 * i, &half, 2);
    }
  }
  return Weights::from_blocks(type, bytes, shape);
}

}  // namespace nybble::conformance
