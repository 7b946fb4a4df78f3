// Starting points for operations that list every axis.
#pragma once

#include <numeric>

#include "ir/ops.h"

namespace nybble {

// 0 to rank - 1: as a Transpose's order, it changes nothing.
inline Shape all_axes(size_t rank) {
  Shape axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

// The Slice that takes all of a tensor.
inline Slice whole_slice(const Dims& shape) { return {Dims(shape.size(), 0), Dims(shape.size(), 1), shape}; }

}  // namespace nybble
