#pragma once

#include "ir/graph.h"

namespace nybble::reference {

// Computes a foldable value, and the foldable values that it needs, and keeps them in the graph as constants.
const Tensor& fold_constant(Graph& graph, ValueId value);

}  // namespace nybble::reference
