#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "nybble/options.h"
#include "quant/quantize.h"

namespace nybble {

// Throws if the options that concern quantising are out of range or contradict each other.
void check_quantization_options(const Options& options);

// For each node, whether it is a layer that is worth more bits: a tied embedding, or a table or an output layer that is
// a small part of the model. No later layer averages an output layer's errors away.
std::vector<bool> find_sensitive_layers(const Graph& graph);

// How to quantise one layer under `options`; nothing if it stays as stored.
std::optional<Quantization> recipe_for(const WeightFormat& stored, bool is_sensitive, const Options& options);

}  // namespace nybble
