// As linear_rows.cl, with no local memory and no barrier: a sub-group shares one quad's depth.
#include "linear_sums.cl"

KERNEL(linear_subgroups, INPUT(X) x, PRODUCT_BUFFERS, PARAMS(ProductParams) p) {
  const int split = GROUP_ID % p.splits;
  for (int across = SUBGROUP_ID; across < PANEL_QUADS; across += SUBGROUP_COUNT) {
    const int quad = GROUP_ID / p.splits * PANEL_QUADS + across;
    const struct LinearTile tile = linear_tile(p, 0, quad);
    float4 sums[ROWS];
    sum_chunks(PASS_TILE_OPERANDS, split, SUBGROUP_LANE, SUBGROUP_SIZE, sums);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      const float4 own = sums[r];
      sums[r] = make_float4(subgroup_sum(own.x), subgroup_sum(own.y), subgroup_sum(own.z), subgroup_sum(own.w));
    }
    if (SUBGROUP_LANE == 0) emit_tile(PASS_PRODUCT_BUFFERS, p, split, 0, quad, 1, sums);
  }
}
