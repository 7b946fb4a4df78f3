#pragma once

#include <vector>

#include "gpu/kernels/strided_params.h"
#include "gpu/recipes/common.h"

namespace nybble::gpu {

// `strides` has those of each array, the output's first. Axes that every array can take as one are merged. Throws a
// DeviceError if too many are left.
StridedParams strided_params(const Shape& shape, const std::vector<Shape>& strides);

// The output, and each input broadcast to it.
StridedParams broadcast_params(const Problem& problem);

// The largest number of neighbours by which every array's runs start and end, counting `starts`. An array may repeat
// one element along the innermost axis only if `allows_repeats`.
int64_t common_run(const StridedParams& params, size_t arrays, bool allows_repeats);

// Makes each work-item take `count` neighbours. Strides and starts still count single elements.
void take_together(StridedParams& params, int64_t count);

}  // namespace nybble::gpu
