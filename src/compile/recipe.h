#pragma once

#include <optional>

#include "nybble/options.h"
#include "quant/quantize.h"

namespace nybble {

// Throws if the options that concern quantising are out of range or contradict each other.
void check_quantization_options(const Options& options);

// How to quantise one layer under `options`; nothing if it stays as stored. `writes_output` says that the layer's
// result is an output of the model, with no later layer to average its errors away.
std::optional<Quantization> recipe_for(const WeightFormat& stored, bool writes_output, const Options& options);

}  // namespace nybble
