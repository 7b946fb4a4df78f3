// What a team of work-items finds for one panel of a linear layer, on at most ROWS rows. SHARERS parts of the team
// share the depth. With HAS_NORM, x is multiplied by `gains` as it is read, and its squares are summed too.
#include "storage.cl"

// They are [SHARERS][ROWS][9] fours in local memory: one for each quad, and one that starts with the squares.
#define PANEL_SUMS (SHARERS * ROWS * 9)
#define quad_sums(found, sharer, row, quad) (found)[((sharer) * ROWS + (row)) * 9 + (quad)]
#define row_squares(found, sharer, row) ((LOCAL float*)(found))[(((sharer) * ROWS + (row)) * 9 + 8) * 4]

FUNCTION float4 quad_total(LOCAL float4* found, int row, int quad) {
  float4 total = splat4(0.0f);
  UNROLL for (int i = 0; i < SHARERS; ++i) total += quad_sums(found, i, row, quad);
  return total;
}

FUNCTION float squares_total(LOCAL float4* found, int row) {
  float total = 0.0f;
  UNROLL for (int i = 0; i < SHARERS; ++i) total += row_squares(found, i, row);
  return total;
}
