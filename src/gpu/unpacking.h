// Packed weights back to canonical ones with the very same values, for a layer that moves to the CPU.
#pragma once

#include "quant/weights.h"

namespace nybble::gpu {

// Two levels of scales become one, in fp32.
WeightFormat unpacked_format(const WeightFormat& packed);

Weights unpack_weights(const Tensor& packed, const WeightFormat& format, int64_t layer_groups);

}  // namespace nybble::gpu
