// Products of integer matrices, which wrap around. A work-item makes one element. Only the low bits are kept, so
// ELEMENT is the unsigned type of the operands' size, and SUM is at least as wide.
#include "matmul_batch.cl"

KERNEL(matmul_integer, GLOBAL const ELEMENT* a, GLOBAL const ELEMENT* b, GLOBAL ELEMENT* y, PARAMS(MatMulParams) p) {
  const int column = GLOBAL_ID % p.columns;
  const int row = GLOBAL_ID / p.columns % p.rows;
  const int batch = GLOBAL_ID / p.columns / p.rows;
  if (batch >= p.batches) return;
  const struct Matrices first = matrices_of(p, batch);
  SUM sum = 0;
  for (int k = 0; k < p.depth; ++k) sum += (SUM)a[first.a + row * p.depth + k] * b[first.b + k * p.columns + column];
  y[GLOBAL_ID] = (ELEMENT)sum;
}
