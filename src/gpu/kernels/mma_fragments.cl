// CUDA only. A warp's tile of a product on tensor cores. A lane has sums for ROWS rows of QUADS quads, and supplies one
// row of x for each two of those rows.
#include "mma_weights.cl"
#include "product_output.cl"

#define WARPS (GROUP_SIZE / 32)
#define WARP_ROWS (4 * ROWS)
#define WARP_QUADS (QUADS * PANEL_QUADS)

// The row of the warp's tile that a lane supplies for its sums' rows `row` and `row + 1`. With this order, the rows of
// a lane's sums are neighbours, from quarter * ROWS on.
FUNCTION int supplied_row(const struct Lane lane, int row) { return lane.quad / 2 * ROWS + row + lane.quad % 2; }

// `inputs` has the lane's four pairs of each row that it supplies, and `sums` are [ROWS][QUADS].
FUNCTION void multiply_chunk(PRIVATE const struct LaneWeights* weights, const struct Lane lane, int k,
                             PRIVATE const uint4* inputs, PRIVATE float4* sums) {
  UNROLL for (int q = 0; q < QUADS; ++q) {
    uint4 pairs[4];
    decode_pairs(weights[q], lane, k, pairs);
    UNROLL for (int r = 0; r < ROWS; r += 2) {
      PRIVATE float4* const even = sums + r * QUADS + q;
      multiply_pairs(pairs[0], pairs[1], inputs[r / 2].x, inputs[r / 2].y, even, even + QUADS);
      multiply_pairs(pairs[2], pairs[3], inputs[r / 2].z, inputs[r / 2].w, even, even + QUADS);
    }
  }
}

// A tile that overhangs repeats the last panel.
FUNCTION int panel_column(const struct LayerParams layer, int first_quad) {
  return weight_column(layer, min(first_quad, layer.quads - 1) & -PANEL_QUADS);
}

#if !SPLIT

// A few rows at a time, whose loads are under way together. The sums are QUADS apart.
FUNCTION void finish_rows(LAYER_BUFFERS, const struct ProductParams p, int first_row, int quad,
                          PRIVATE const float4* sums) {
  constexpr int kMostRows = HAS_RESIDUAL && HAS_GATE ? 4 : 8;
  constexpr int kBatch = ROWS < kMostRows ? ROWS : kMostRows;
  // As constants, these free the registers of what is absent.
  struct LayerParams layer = p.conv.layer;
  layer.has_residual = HAS_RESIDUAL;
  layer.has_gate = HAS_GATE;
  layer.has_slopes = HAS_SLOPES;
  const struct Epilogue e = begin_epilogue(PASS_LAYER_BUFFERS, layer, quad);
  UNROLL for (int first = 0; first < ROWS; first += kBatch) {
    struct Addends addends[kBatch];
    UNROLL for (int r = 0; r < kBatch; ++r) addends[r] =
        load_addends(PASS_LAYER_BUFFERS, layer, e, min(first_row + first + r, p.rows - 1));
    UNROLL for (int r = 0; r < kBatch; ++r) {
      const float4 v = output_values(layer, e, addends[r], sums[(first + r) * QUADS]);
      if (first_row + first + r < p.rows) store_outputs(PASS_LAYER_BUFFERS, layer, e, first_row + first + r, v);
    }
  }
}

#endif

// `row` and `quad` are the warp's first.
FUNCTION void emit_fragments(GLOBAL const float* row_scales, PRODUCT_BUFFERS, const struct ProductParams p,
                             const struct Lane lane, int split, int row, int quad, PRIVATE float4* sums) {
  const int first_row = row + lane.quarter * ROWS;
  UNROLL for (int r = 0; r < ROWS; ++r) {
    const float scale = scale_of_sums(row_scales, p.conv, min(first_row + r, p.rows - 1));
    UNROLL for (int q = 0; q < QUADS; ++q) sums[r * QUADS + q] *= scale;
  }
#if SPLIT
  emit_tile(PASS_PRODUCT_BUFFERS, p, split, first_row, quad + lane.quad, PANEL_QUADS, sums);
#else
  UNROLL for (int q = 0; q < QUADS; ++q) {
    const int own_quad = quad + q * PANEL_QUADS + lane.quad;
    if (own_quad < p.conv.layer.quads) finish_rows(PASS_LAYER_BUFFERS, p, first_row, own_quad, sums + q);
  }
#endif
}
