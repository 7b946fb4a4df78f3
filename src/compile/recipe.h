#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "nybble/options.h"
#include "quant/quantize.h"

namespace nybble {

// Throws if the options that concern quantising are out of range or contradict each other.
void check_quantization_options(const Options& options);

// For each node, whether it is a layer whose errors no later layer averages away, and which is so small a part of the
// model that it can be given more bits.
std::vector<bool> find_output_layers(const Graph& graph);

// How to quantise one layer under `options`; nothing if it stays as stored.
std::optional<Quantization> recipe_for(const WeightFormat& stored, bool is_output_layer, const Options& options);

}  // namespace nybble
