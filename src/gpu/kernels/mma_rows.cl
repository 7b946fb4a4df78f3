// CUDA only. A linear layer on a few rows through tensor cores, straight from global memory. A work-group takes QUADS
// panels, and its warps share the depth. A row of x is a whole number of 16-byte units.
#include "mma_fragments.cl"

// The chunks whose loads are all under way before the first is used.
#define BATCH (QUADS * LANE_WORDS + ROWS / 2 <= 4 ? 4 : 2)
#define SUMS (ROWS * QUADS)
// The depth that all the warps take in one turn. Too few loads fit the registers to keep the memory busy, so some turns
// are prefetched.
#define TURN (BATCH * WARPS * CHUNK)
#define PREFETCHED_TURNS 3

// `k` is the lane's first.
FUNCTION struct LaneWeights load_lane_weights(WEIGHTS w, const struct LayerParams layer, const struct Lane lane,
                                              int column, int k) {
  struct LaneWeights weights;
  UNROLL for (int i = 0; i < LANE_WORDS; ++i) {
    const int word = (k >> 5) * CHUNK_WORDS + lane_word(lane, i);
    weights.words[i] = is_stored_word(layer, word) ? load_word(w, column, word) : same_words(0u);
  }
#if W_BITS > 0
  weights.levels = fetch_levels(w, layer, column, k);
#endif
  return weights;
}

FUNCTION void prefetch_depth(WEIGHTS w, const struct LayerParams layer, int panel_column, int first, int end) {
  prefetch_words(w, panel_column, (first >> 5) * CHUNK_WORDS, min((end >> 5) * CHUNK_WORDS, layer.levels_word));
}

EARLY_KERNEL(mma_rows, GLOBAL const uint4* x, GLOBAL const float* row_scales, PRODUCT_BUFFERS,
             PARAMS(ProductParams) p) {
  SHARED float4 warp_sums[(WARPS + 1) / 2][SUMS][32];
  const struct LayerParams layer = p.conv.layer;
  const struct GroupTile tile = group_tile(p, GROUP_ID, WARP_ROWS, WARP_QUADS);
  const struct Lane lane = lane_of(LOCAL_ID);
  const int warp = LOCAL_ID / 32;

  int columns[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) columns[q] = panel_column(layer, tile.quad + q * PANEL_QUADS) + lane.quad;
  int rows[ROWS / 2];
  UNROLL for (int r = 0; r < ROWS; r += 2) rows[r / 2] =
      min(tile.row + supplied_row(lane, r), p.rows - 1) * (p.conv.channels / 8);

  float4 sums[SUMS];
  UNROLL for (int i = 0; i < SUMS; ++i) sums[i] = splat4(0.0f);
  const int begin = tile.split * p.split_depth;
  const int end = min(begin + p.split_depth, p.conv.channels);
  const int prefetched_column = panel_column(layer, tile.quad + LOCAL_ID * PANEL_QUADS);
  if (LOCAL_ID < QUADS) {
    prefetch_depth(w, layer, prefetched_column, begin, min(begin + PREFETCHED_TURNS * TURN, end));
    prefetch_words(w, prefetched_column, layer.levels_word, layer.row_words);
  }
  await_earlier_kernels();

  for (int first = begin + warp * CHUNK; first < end; first += TURN) {
    const int ahead = first + PREFETCHED_TURNS * TURN;
    if (LOCAL_ID < QUADS) prefetch_depth(w, layer, prefetched_column, ahead, min(ahead + TURN, end));
    struct LaneWeights weights[BATCH][QUADS];
    uint4 inputs[BATCH][ROWS / 2];
    int stored_k[BATCH];
    UNROLL for (int b = 0; b < BATCH; ++b) {
      // Past the end, zeros multiply the first chunk again.
      const int k = first + b * WARPS * CHUNK + 8 * lane.quarter;
      stored_k[b] = k < end ? k : first + 8 * lane.quarter;
      UNROLL for (int q = 0; q < QUADS; ++q) weights[b][q] = load_lane_weights(w, layer, lane, columns[q], stored_k[b]);
      UNROLL for (int r = 0; r < ROWS / 2; ++r) inputs[b][r] = k < end ? x[rows[r] + (k >> 3)] : same_words(0u);
    }
    UNROLL for (int b = 0; b < BATCH; ++b) multiply_chunk(weights[b], lane, stored_k[b], inputs[b], sums);
  }

  UNROLL for (int distance = WARPS / 2; distance > 0; distance /= 2) {
    if (distance < WARPS / 2) group_barrier();
    if (warp >= distance && warp < 2 * distance) {
      UNROLL for (int i = 0; i < SUMS; ++i) warp_sums[warp - distance][i][LOCAL_ID % 32] = sums[i];
    }
    group_barrier();
    if (warp < distance) {
      UNROLL for (int i = 0; i < SUMS; ++i) sums[i] += warp_sums[warp][i][LOCAL_ID % 32];
    }
  }
  if (warp == 0) emit_fragments(row_scales, PASS_PRODUCT_BUFFERS, p, lane, tile.split, tile.row, tile.quad, sums);
}
