#include "matmul_params.h"

// Where one product's matrices start, in elements.
struct Matrices {
  int a;
  int b;
  int y;
};

FUNCTION struct Matrices matrices_of(const struct MatMulParams p, int batch) {
  struct Matrices first = {0, 0, batch * p.rows * p.columns};
  UNROLL for (int axis = 0; axis < MATMUL_BATCH_AXES; ++axis) {
    if (axis < p.axes) {
      first.a += batch % p.sizes[axis] * p.a_strides[axis];
      first.b += batch % p.sizes[axis] * p.b_strides[axis];
      batch /= p.sizes[axis];
    }
  }
  first.a *= p.rows * p.depth;
  first.b *= p.depth * p.columns;
  return first;
}
