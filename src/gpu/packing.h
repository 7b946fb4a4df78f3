// Weights to the layout of weight_layout.h.
#pragma once

#include "nybble/options.h"
#include "plan/backend.h"

namespace nybble::gpu {

// Only Precision::low rounds anything: fp32 weights become fp16, kept in range by their rows' factors.
PackedWeights pack_weights(const Weights& weights, int64_t layer_groups, Precision precision, int threads);

}  // namespace nybble::gpu
