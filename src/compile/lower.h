#pragma once

#include "compile/compile.h"

namespace nybble {

// Turns a rewritten graph into steps: gives each node a backend, and each value a buffer.
Program lower(Graph graph, const CompileSettings& settings);

// The same for a run of another graph's nodes, before which the symbols up to `known_symbol` have their values. It
// skips the requirements on symbols that come after it.
Program lower_part(Graph part, const CompileSettings& settings, int known_symbol);

// The last symbol that has a value once the node has run, or -1 if the node gives none.
int last_symbol_from(const Graph& graph, const Node& node);
int last_symbol(const Dims& dims);

}  // namespace nybble
