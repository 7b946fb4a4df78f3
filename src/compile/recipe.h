#pragma once

#include <optional>
#include <set>

#include "ir/graph.h"
#include "nybble/options.h"
#include "quant/layer_weights.h"
#include "quant/quantize.h"

namespace nybble {

// Throws if the options that concern quantising are out of range or contradict each other.
void check_quantization_options(const Options& options);

// The matrices of a graph and its branches that are worth more bits: a tied embedding, or a table or an output layer
// that is a small part of the model. No later layer averages an output layer's errors away. This goes by matrix and not
// by layer, so that a shared one has one format, and is stored once.
std::set<MatrixKey> find_sensitive_matrices(const Graph& graph);

// How to quantise one layer under `options`; nothing if it stays as stored.
std::optional<Quantization> recipe_for(const WeightFormat& stored, bool is_sensitive, const Options& options);

// What to tell a user whose --bits changed no layer.
std::string unused_bits_notice(int bits);

}  // namespace nybble
