#include "plan/experts.h"

#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"

namespace nybble {
namespace {

// Nothing if their levels come out in different types.
std::optional<PackedWeights> pack_alike(const Step& linear, const Weights& stacked, bool keeps_wide_levels,
                                        PackLayer pack_layer) {
  std::optional<PackedWeights> all;
  for (size_t expert = 0; expert < stacked.stack.size(); ++expert) {
    Weights matrix = stacked.stack[expert];
    matrix.format.scale.symmetric = stacked.format.scale.symmetric;
    matrix.keeps_wide_levels = keeps_wide_levels;
    const PackedWeights one = pack_layer(linear, matrix);
    const int64_t stride = expert_stride(static_cast<int64_t>(one.memory.byte_size()));
    if (!all) all = {Tensor::zeros(DType::uint8, {std::ssize(stacked.stack) * stride}), one.format};
    if (one.format != all->format) return std::nullopt;
    std::memcpy(all->memory.mutable_data() + expert * stride, one.memory.data(), one.memory.byte_size());
  }
  all.value().format.shape = stacked.format.shape;
  return all;
}

}  // namespace

Step expert_step(const Experts& op, WeightFormat format, bool has_bias, int64_t rows) {
  format.shape.rows /= op.experts;
  const auto floats = [](Dims shape) { return Use{0, {DType::float32, std::move(shape)}}; };
  return {.op = Conv{},
          .reads = {floats({rows, format.shape.channels}), floats({format.shape.rows, format.shape.channels}),
                    has_bias ? floats({format.shape.rows}) : Use()},
          .writes = {floats({rows, format.shape.rows})},
          .weights = format};
}

Step expert_step(const Step& experts) {
  return expert_step(std::get<Experts>(experts.op), experts.weights.value(), experts.has_input(Experts::kBias));
}

int64_t expert_stride(int64_t packed_bytes) { return round_up(packed_bytes, kAlignment); }

PackedWeights pack_experts(const Step& experts, const Weights& stacked, PackLayer pack_layer) {
  NYBBLE_ASSERT(std::ssize(stacked.stack) == std::get<Experts>(experts.op).experts);
  const Step linear = expert_step(experts);
  std::optional<PackedWeights> packed = pack_alike(linear, stacked, false, pack_layer);
  return packed ? *std::move(packed) : pack_alike(linear, stacked, true, pack_layer).value();
}

}  // namespace nybble
