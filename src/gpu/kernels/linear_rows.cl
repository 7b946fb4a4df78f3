// A linear layer on at most ROWS rows, which reads each weight once. A work-group takes a panel. Its work-items lie
// across the panel's quads, so that their loads are of neighbours, and LANES of them share each quad's depth.
#include "linear_sums.cl"

#define LANES (GROUP_SIZE / PANEL_QUADS)

KERNEL(linear_rows, INPUT(X) x, PRODUCT_BUFFERS, PARAMS(ProductParams) p) {
  SHARED float4 lane_sums[LANES][PANEL_QUADS];
  const int split = GROUP_ID % p.splits;
  const int across = LOCAL_ID % PANEL_QUADS;
  const int lane = LOCAL_ID / PANEL_QUADS;
  const int quad = GROUP_ID / p.splits * PANEL_QUADS + across;

  const struct LinearTile tile = linear_tile(p, 0, quad);
  float4 sums[ROWS];
  sum_chunks(PASS_TILE_OPERANDS, split, lane, LANES, sums);
  UNROLL for (int r = 0; r < ROWS; ++r) {
    if (r > 0) group_barrier();
    lane_sums[lane][across] = sums[r];
    group_barrier();
    if (lane == 0) {
      for (int other = 1; other < LANES; ++other) sums[r] += lane_sums[other][across];
    }
  }
  if (lane == 0) emit_tile(PASS_PRODUCT_BUFFERS, p, split, 0, quad, 1, sums);
}
