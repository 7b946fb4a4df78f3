#pragma once

#include "ir/graph.h"

namespace nybble {

// With a kernel for them, each Blend reads bytes as they are, where they were only cast for it. Without, it is written
// out as a gather, a product and a sum.
void settle_blends(Graph& graph, bool has_kernel);

}  // namespace nybble
