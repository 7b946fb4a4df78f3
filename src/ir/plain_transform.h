#pragma once

#include "ir/ops.h"
#include "quant/input_transform.h"

namespace nybble {

// An input transform as op(x, operand).
struct PlainTransform {
  Op op;
  Tensor operand;
};

inline PlainTransform plain_transform(const InputTransform& transform, int64_t channel_axis) {
  if (const auto* permutation = std::get_if<Permutation>(&transform))
    return {Gather{channel_axis}, Tensor::from(permutation->order, {std::ssize(permutation->order)})};
  const std::vector<float>& scales = std::get<ChannelScales>(transform).scales;
  return {Elementwise{Function::multiply}, Tensor::from(scales, {std::ssize(scales)})};
}

}  // namespace nybble
