#pragma once

#include <optional>

#include "ir/graph.h"

namespace nybble {

// The weights that a foldable `value` holds, as a matrix of the source tensor that it rearranges. Nothing is computed.
// Gives nothing if the value comes from no named tensor.
std::optional<Weights> weights_from_source(const Graph& graph, ValueId value, bool transposed, const WeightShape& shape,
                                           DType float_type);

}  // namespace nybble
