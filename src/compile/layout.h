#pragma once

#include "ir/graph.h"

namespace nybble {

// Importers wrap each convolution and pooling in transposes to and from channels-last. This pass puts each transpose
// off for as long as the operations after it can work in either order, so that opposite ones meet and cancel.
void sink_transposes(Graph& graph);

}  // namespace nybble
