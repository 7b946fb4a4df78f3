#pragma once

#include <vector>

#include "formats/onnx.h"

namespace nybble::onnx {

// The standard asks for sorted nodes, but tools that edit graphs often leave them unsorted.
// Sorted ones keep their order. Throws for a cycle.
std::vector<const Node*> in_running_order(const Graph& graph);

}  // namespace nybble::onnx
