// The packed weights of Experts are each expert's, packed as a linear layer's, one after another.
#pragma once

#include "plan/backend.h"

namespace nybble {

// One expert as a linear layer on so many rows. `format` is that of the whole stack.
Step expert_step(const Experts& op, WeightFormat format, bool has_bias, int64_t rows = 1);
Step expert_step(const Step& experts);

// From each expert to the next.
int64_t expert_stride(int64_t packed_bytes);

using PackLayer = FunctionRef<PackedWeights(const Step& linear, const Weights& matrix)>;
PackedWeights pack_experts(const Step& experts, const Weights& stacked, PackLayer pack_layer);

}  // namespace nybble
