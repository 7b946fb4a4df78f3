// The sums of panel_sums.cl for one row, on any device. Each eight work-items lie across the panel, and are one sharer.
#include "linear_sums.cl"
#include "panel_sums.cl"

FUNCTION void sum_panel(INPUT(X) x, GLOBAL const float* gains, WEIGHTS w, const struct ProductParams p, int panel,
                        int member, LOCAL float4* found) {
  const int sharer = member / PANEL_QUADS;
  const int quad = member % PANEL_QUADS;
  const struct LinearTile tile = linear_tile(p, 0, panel * PANEL_QUADS + quad);
  await_earlier_kernels();
  float4 sums[1];
  sum_chunks(PASS_TILE_OPERANDS, 0, sharer, SHARERS, sums);
  quad_sums(found, sharer, 0, quad) = sums[0];
  if (!HAS_NORM || quad != 0) return;

  float4 squares = splat4(0.0f);
  for (int k = 4 * sharer; k < p.conv.channels; k += 4 * SHARERS) {
    const float4 v = load4(X, x, k);
    squares += v * v;
  }
  row_squares(found, sharer, 0) = sum_of(squares);
}
