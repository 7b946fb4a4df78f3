#pragma once

#include "ir/graph.h"
#include "plan/backend.h"

namespace nybble {

// Makes one Formula of element-wise nodes whose results nothing else reads, and of the slices that they read, as far as
// the backend has kernels. The bits are the same, and the values in between take no memory.
void fuse_formulas(Graph& graph, const Backend& backend);

}  // namespace nybble
