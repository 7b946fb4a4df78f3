// Weights to the layout of weight_layout.h.
#pragma once

#include <functional>

#include "gpu/weight_layout.h"
#include "nybble/options.h"
#include "plan/backend.h"

namespace nybble::gpu {

// Fills the whole panels in `target`, from `first_panel` on, with their weights or codes. False if it cannot.
using BulkPacker = std::function<bool(const Weights& weights, const WeightLayout& layout, int64_t first_panel,
                                      std::span<uint32_t> target)>;

// Only Precision::low rounds anything: fp32 weights become fp16, kept in range by their rows' factors.
inline DType packed_float_type(DType stored, Precision precision) {
  return precision == Precision::low && stored == DType::float32 ? DType::float16 : stored;
}

PackedWeights pack_weights(const Weights& weights, int64_t layer_groups, Precision precision, int threads,
                           const BulkPacker& bulk_packer = {});

}  // namespace nybble::gpu
