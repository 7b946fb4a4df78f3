#pragma once

#include "ir/graph.h"

namespace nybble {

// A quantised model's values are imported as floats that lie on grids. This passes them as uint8 codes from layer to
// layer instead, where the layers may take codes, and through the sums, pools, copies and activations between them.
// Grids must be settled, and constants folded.
void carry_byte_codes(Graph& graph);

}  // namespace nybble
