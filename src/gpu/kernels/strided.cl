#include "strided_params.h"

struct Indices {
  int of[STRIDED_ARRAYS];
};

// Where each array has the item-th element.
FUNCTION struct Indices indices_of(const struct StridedParams p, int item) {
  struct Indices at;
  UNROLL for (int array = 0; array < STRIDED_ARRAYS; ++array) at.of[array] = p.starts[array];
  uint rest = (uint)item;
  UNROLL for (int axis = 0; axis < STRIDED_AXES; ++axis) {
    if (axis >= p.axes) break;
    const uint outer = axis + 1 == p.axes ? 0u : rest / (uint)p.sizes[axis];
    const int position = (int)(rest - outer * (uint)p.sizes[axis]);
    UNROLL for (int array = 0; array < STRIDED_ARRAYS; ++array) at.of[array] += position * p.strides[array][axis];
    rest = outer;
  }
  return at;
}
