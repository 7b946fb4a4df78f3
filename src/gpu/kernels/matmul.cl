// Products of float matrices. A work-item makes ROWS rows of QUADS * 4 columns. A, B and Y are storages. A_FOURS and
// B_FOURS say that the depth and the columns may be read four at a time.
#include "matmul_batch.cl"
#include "storage.cl"

#if A_FOURS
#define load_a(i) load4(A, a, i)
#else
#define load_a(i) load_some(A, a, i, 4)
#endif

#if B_FOURS
#define load_b(i, count) load4(B, b, i)
#define store_y(i, count, value) store4(Y, y, i, value)
#else
#define load_b(i, count) load_some(B, b, i, count)
#define store_y(i, count, value) store_some(Y, y, i, count, value)
#endif

KERNEL(matmul, INPUT(A) a, INPUT(B) b, OUTPUT(Y) y, PARAMS(MatMulParams) p) {
  const int across = (p.columns + QUADS * 4 - 1) / (QUADS * 4);
  const int down = (p.rows + ROWS - 1) / ROWS;
  const int first_column = GLOBAL_ID % across * QUADS * 4;
  const int first_row = GLOBAL_ID / across % down * ROWS;
  const int batch = GLOBAL_ID / across / down;
  if (batch >= p.batches) return;
  const struct Matrices first = matrices_of(p, batch);

  // Rows and quads past the edge repeat ones within it, and are not stored.
  int rows[ROWS];
  int columns[QUADS];
  float4 sums[ROWS * QUADS];
  UNROLL for (int r = 0; r < ROWS; ++r) rows[r] = first.a + min(first_row + r, p.rows - 1) * p.depth;
  UNROLL for (int q = 0; q < QUADS; ++q) columns[q] = min(first_column + 4 * q, (p.columns - 1) & -4);
  UNROLL for (int i = 0; i < ROWS * QUADS; ++i) sums[i] = splat4(0.0f);

  int k = 0;
  for (; k + 4 <= p.depth; k += 4) {
    float4 left[ROWS];
    UNROLL for (int r = 0; r < ROWS; ++r) left[r] = load_a(rows[r] + k);
    UNROLL for (int i = 0; i < 4; ++i) {
      UNROLL for (int q = 0; q < QUADS; ++q) {
        const float4 right = load_b(first.b + (k + i) * p.columns + columns[q], p.columns - columns[q]);
        UNROLL for (int r = 0; r < ROWS; ++r) sums[r * QUADS + q] += member_of(left[r], i) * right;
      }
    }
  }
#if !A_FOURS
  NO_UNROLL for (; k < p.depth; ++k) {
    UNROLL for (int q = 0; q < QUADS; ++q) {
      const float4 right = load_b(first.b + k * p.columns + columns[q], p.columns - columns[q]);
      UNROLL for (int r = 0; r < ROWS; ++r) sums[r * QUADS + q] += load(A, a, rows[r] + k) * right;
    }
  }
#endif

  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int q = 0; q < QUADS; ++q) {
      if (first_row + r < p.rows && first_column + 4 * q < p.columns)
        store_y(first.y + (first_row + r) * p.columns + columns[q], p.columns - columns[q], sums[r * QUADS + q]);
    }
  }
}
