#pragma once

#define MATMUL_BATCH_AXES 8

struct MatMulParams {
  int batches;
  int rows;
  int depth;
  int columns;
  // The leading axes, the last first. Strides count matrices, and are 0 where an operand is broadcast.
  int axes;
  int sizes[MATMUL_BATCH_AXES];
  int a_strides[MATMUL_BATCH_AXES];
  int b_strides[MATMUL_BATCH_AXES];
};
