// The dialect's names for a tensor's elements.
#pragma once

#include "gpu/recipes/common.h"

namespace nybble::gpu {

// An unsigned type of 1, 2, 4, 8 or 16 bytes.
std::string raw_type(int64_t bytes);
// Of an integer or a boolean.
std::string integer_type(DType dtype);
// An integer type's value that is nearest to `value`, as a literal to cast to that type.
std::string integer_literal(DType dtype, double value);

// Those of kernels/numbers.cl.
Constants number_constants(DType dtype);
// Those of kernels/moved.cl, where elements go `together` at a time if they need no conversion.
Constants moved_constants(DType from, DType to, int64_t together = 1);
// How many elements can move as one, if runs of them start and end at multiples of `run`.
int64_t elements_moved_together(DType from, DType to, int64_t run);

// The kernels lack only float64.
bool has_no_float64(const Step& step);

}  // namespace nybble::gpu
