// CUDA only, for Hopper. A tiled product of a linear layer or a convolution. Each warp decodes one panel of weights in
// its registers, while its warpgroup still multiplies the last by a tile of x in shared memory. If x IS_TILED, as by
// narrow_rows.cl, one bulk copy brings each stage of it. Otherwise all the work-items gather it.
#include "mma_fragments.cl"
#include "taps.cl"
#include "wgmma_weights.cl"

#define ROW_UNITS (STAGE / 8)
#define INPUT_TURNS ((WARP_ROWS * ROW_UNITS + GROUP_SIZE - 1) / GROUP_SIZE)
// Beside the stage that is being decoded, the last may still be multiplied.
#define STAGES_AHEAD (STAGES - 2)

struct Stages {
  uint4 inputs[STAGES][WARP_ROWS * ROW_UNITS];
  uint4 words[STAGES][WARPS][STAGED_TEXELS];
  uint64 arrivals[STAGES];
};

#if IS_TILED

class InputCopier {
 public:
  __device__ InputCopier(GLOBAL const uint4* x, const struct ProductParams p, int first_row, int k, int local_id)
      : tile_(x + first_row * (p.conv.channels / 8)), is_leader_(local_id == 0) {}

  __device__ void start(LOCAL Stages& stages, const struct ProductParams p, int stage, int k) {
    if (is_leader_)
      bulk_copy(stages.inputs[stage], tile_ + k / 8 * WARP_ROWS, sizeof stages.inputs[stage], stages.arrivals + stage);
  }

 private:
  GLOBAL const uint4* tile_;
  bool is_leader_;
};

#else

class InputCopier {
 public:
  __device__ InputCopier(GLOBAL const uint4* x, const struct ProductParams p, int first_row, int k, int local_id)
      : x_(x), local_id_(local_id), tap_(tap_at(p.conv, k + local_id % ROW_UNITS * 8)) {
    UNROLL for (int turn = 0; turn < INPUT_TURNS; ++turn) {
      const int staged_row = (turn * GROUP_SIZE + local_id) / ROW_UNITS;
      starts_[turn] = pixel_start(p.conv, first_row + supplied_row({staged_row % 8, 0}, staged_row / 8 * 2), p.rows);
    }
  }

  __device__ void start(LOCAL Stages& stages, const struct ProductParams p, int stage, int k) {
    const int unit = local_id_ % ROW_UNITS;
    const bool is_in_depth = k + 8 * unit < p.depth;
    LOCAL uint4* const target = stages.inputs[stage] + local_id_ - unit + (unit ^ local_id_ / ROW_UNITS % 8);
    UNROLL for (int turn = 0; turn < INPUT_TURNS; ++turn) {
      if (WARP_ROWS * ROW_UNITS < GROUP_SIZE && local_id_ >= WARP_ROWS * ROW_UNITS) break;
      const int pixel = pixel_at(p.conv, starts_[turn], tap_);
      const uint index = (uint)pixel * ((uint)p.conv.channels / 8) + (uint)tap_.channel / 8;
      cp_async_or_zeros(target + turn * GROUP_SIZE, x_ + index, is_in_depth && pixel >= 0);
    }
    tap_ = tap_after(p.conv, tap_, STAGE);
  }

 private:
  GLOBAL const uint4* x_;
  int local_id_;
  struct Tap tap_;
  struct PixelStart starts_[INPUT_TURNS];
};

#endif

FUNCTION void pin_sums(float (&halves)[2][2 * ROWS]) {
  UNROLL for (int i = 0; i < 4 * ROWS; ++i) pin(halves[i / (2 * ROWS)][i % (2 * ROWS)]);
}

EARLY_KERNEL(wgmma_tiles, GLOBAL const uint4* x, GLOBAL const float* row_scales, PRODUCT_BUFFERS,
             PARAMS(ProductParams) p) {
  DYNAMIC_SHARED(Stages, stages);
  const struct LayerParams layer = p.conv.layer;
  const struct GroupTile tile = group_tile(p, GROUP_ID, WARP_ROWS, WARPS * PANEL_QUADS);
  const struct Lane lane = lane_of(LOCAL_ID);
  const int warp = LOCAL_ID / 32;
  const int warp_quad = tile.quad + warp * PANEL_QUADS;
  GLOBAL const uint4* const panel = w + panel_column(layer, warp_quad);
  const int begin = tile.split * p.split_depth;
  const int end = min(begin + p.split_depth, p.depth);

  InputCopier inputs(x, p, tile.row, begin, LOCAL_ID);
  if (IS_TILED && LOCAL_ID == 0) {
    UNROLL for (int stage = 0; stage < STAGES; ++stage) prepare_arrivals(stages.arrivals + stage);
    wgmma_publish();
  }

  // The first weights are on their way while the kernel before this one still runs.
  NO_UNROLL for (int stage = 0; stage < STAGES_AHEAD; ++stage) {
    const int k = begin + stage * STAGE;
    if (k < end) copy_panel(stages.words[stage][warp], panel, layer, k, LOCAL_ID % 32);
    if (IS_TILED) cp_async_commit();
  }
  await_earlier_kernels();
  NO_UNROLL for (int stage = 0; stage < STAGES_AHEAD; ++stage) {
    if (begin + stage * STAGE < end) inputs.start(stages, p, stage, begin + stage * STAGE);
    if (!IS_TILED) cp_async_commit();
  }

  // The first two channels of each quad, and the other two.
  float halves[2][2 * ROWS] = {};
  pin_sums(halves);
  int current = 0;
  int filled = STAGES_AHEAD;
  uint lap = 0;
  NO_UNROLL for (int k = begin; k < end; k += STAGE) {
    cp_async_wait<STAGES_AHEAD - 1>();
    if (!IS_TILED) wgmma_publish();
    group_barrier();
    const uint64 descriptor = wgmma_descriptor(stages.inputs[current]);
    UNROLL for (int offset = 0; offset < STAGE; offset += CHUNK) {
      uint4 pairs[4];
      decode_chunk(stages.words[current][warp], lane, k, offset, pairs);
      UNROLL for (int j = 0; j < 4; ++j) pin(pairs[j]);
      if (IS_TILED && offset == 0) await_arrival(stages.arrivals + current, lap);
      wgmma_fence();
      UNROLL for (int j = 0; j < 4; j += 2) {
        const uint64 rows = descriptor + offset / 8 + j;
        PASTE(wgmma_, OPERAND)(halves[0], pairs[j].x, pairs[j].y, pairs[j + 1].x, pairs[j + 1].y, rows);
        PASTE(wgmma_, OPERAND)(halves[1], pairs[j].z, pairs[j].w, pairs[j + 1].z, pairs[j + 1].w, rows);
      }
      wgmma_commit();
      const int ahead = k + STAGES_AHEAD * STAGE;
      if (offset == 0 && ahead < end) inputs.start(stages, p, filled, ahead);
      if (offset > 0 && ahead < end) copy_panel(stages.words[filled][warp], panel, layer, ahead, LOCAL_ID % 32);
      if (offset > 0) cp_async_commit();
      wgmma_wait<1>();
    }
    filled = filled == STAGES - 1 ? 0 : filled + 1;
    current = current == STAGES - 1 ? 0 : current + 1;
    lap ^= current == 0 ? 1u : 0u;
  }
  wgmma_wait<0>();

  float4 sums[ROWS];
  pin_sums(halves);
  UNROLL for (int r = 0; r < ROWS; ++r) {
    const int i = r / 2 * 4 + r % 2;
    sums[r] = make_float4(halves[0][i], halves[0][i + 2], halves[1][i], halves[1][i + 2]);
  }
  emit_fragments(row_scales, PASS_PRODUCT_BUFFERS, p, lane, tile.split, tile.row, warp_quad, sums);
}
