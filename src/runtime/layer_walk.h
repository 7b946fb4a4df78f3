// Takes one sample through a rewritten graph on the CPU, with only one layer's weights in memory at a time.
#pragma once

#include "runtime/part_runner.h"

namespace nybble::runtime {

// Is shown the values that are alive before a layer runs, and says whether to go on.
using LayerVisitor = FunctionRef<bool(const Node& layer, const State& state)>;

// Gives the graph's outputs, unless the walk is stopped. It uses the CPU's best instruction set whatever the options
// are, so that what follows from it does not depend on them.
State walk_layers(const Graph& graph, State state, int threads, LayerVisitor visit);

// Whether a walk reads the layer's weights a few rows at a time: a table, or an output layer for a vocabulary.
bool is_read_by_rows(const Graph& graph, const Node& layer);

// For a model with no text at hand. Vocabularies list their common tokens first, so low ones are likelier.
std::vector<int32_t> made_up_tokens(const DecoderInfo& info, int64_t count);

}  // namespace nybble::runtime
