#pragma once

#include "quant/weights.h"

namespace nybble {

// Whether float weights were computed from a formula and not trained: a filterbank, a Fourier or cosine basis, a
// resampling filter. Such a matrix must cancel or reject strong inputs exactly, which rounded weights cannot. Only a
// few hundred of a trained matrix's weights are read.
bool is_fixed_transform(const Weights& weights);

}  // namespace nybble
