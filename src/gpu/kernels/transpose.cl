// Turns a batch of matrices. A work-group passes one square through local memory, so that both its reads and its writes
// are of neighbours. The square's rows are one longer, which keeps a column out of a single bank.
#include "moved.cl"
#include "transpose_params.h"

KERNEL(transpose, MOVED_INPUT x, MOVED_OUTPUT y, PARAMS(TransposeParams) p) {
  SHARED Moved square[TRANSPOSE_SIDE][TRANSPOSE_SIDE + 1];
  const int across = (p.columns + TRANSPOSE_SIDE - 1) / TRANSPOSE_SIDE;
  const int down = (p.rows + TRANSPOSE_SIDE - 1) / TRANSPOSE_SIDE;
  const int left = GROUP_ID % across * TRANSPOSE_SIDE;
  const int top = GROUP_ID / across % down * TRANSPOSE_SIDE;
  const int first = GROUP_ID / across / down * p.rows * p.columns;
  for (int i = LOCAL_ID; i < TRANSPOSE_SIDE * TRANSPOSE_SIDE; i += GROUP_SIZE) {
    const int row = i / TRANSPOSE_SIDE;
    const int column = i % TRANSPOSE_SIDE;
    if (top + row < p.rows && left + column < p.columns)
      square[row][column] = load_moved(x, first + (top + row) * p.columns + left + column);
  }
  group_barrier();
  for (int i = LOCAL_ID; i < TRANSPOSE_SIDE * TRANSPOSE_SIDE; i += GROUP_SIZE) {
    const int row = i % TRANSPOSE_SIDE;
    const int column = i / TRANSPOSE_SIDE;
    if (top + row < p.rows && left + column < p.columns)
      store_moved(y, first + (left + column) * p.rows + top + row, square[row][column]);
  }
}
