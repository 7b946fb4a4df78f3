// CUDA only. A tiled product through tensor cores, of a linear layer or a convolution. STAGES chunks of x and of the
// packed weights are in shared memory or on their way there. The warps lie DOWN by ACROSS, and each decodes its own
// weights. A pixel of x is a whole number of units of UNIT channels.
#include "mma_fragments.cl"
#include "taps.cl"

#define DOWN 2
#define ACROSS (WARPS / DOWN)
#define GROUP_ROWS (DOWN * WARP_ROWS)
#define GROUP_PANELS (ACROSS * QUADS)
#define ROW_UNITS (CHUNK / UNIT)
#define INPUT_TURNS (GROUP_ROWS * ROW_UNITS / GROUP_SIZE)
#define PANEL_TEXELS (CHUNK_WORDS * PANEL_QUADS)
#define GROUP_TEXELS (GROUP_PANELS * PANEL_TEXELS)

#if UNIT == 8
typedef uint4 Unit;
#else
typedef uint2 Unit;
#endif

// `is_real` may be false for any index, and the copy is then of zeros.
#if HAS_SM80
#define start_copy(Type, target, source, index, is_real) \
  cp_async<sizeof(Type)>(target, (source) + ((is_real) ? (index) : 0), (is_real) ? (int)sizeof(Type) : 0)
#define finish_stage() cp_async_commit()
#define await_oldest_stage() cp_async_wait<STAGES - 2>()
#else
#define start_copy(Type, target, source, index, is_real) (*(target) = (is_real) ? (source)[index] : Type())
#define finish_stage()
#define await_oldest_stage()
#endif

struct Stage {
  uint4 inputs[GROUP_ROWS][4];
  uint4 words[GROUP_PANELS][PANEL_TEXELS];
};

// Eight lanes at a time read two quads of four quarters' words. This order puts those in different banks.
FUNCTION int staged_texel(int word, int quad) { return word * PANEL_QUADS + (quad ^ (word / LOW_WORDS % 4 * 2)); }

// `tap` is this thread's in the chunk.
FUNCTION void copy_inputs(LOCAL struct Stage* stage, GLOBAL const Unit* x, const struct ProductParams p,
                          PRIVATE const struct PixelStart* starts, const struct Tap tap, int k, int local_id) {
  const bool is_in_depth = k + local_id % ROW_UNITS * UNIT < p.depth;
  UNROLL for (int turn = 0; turn < INPUT_TURNS; ++turn) {
    const int pixel = is_in_depth ? pixel_at(p.conv, starts[turn], tap) : -1;
    start_copy(Unit, (LOCAL Unit*)stage->inputs + turn * GROUP_SIZE + local_id, x,
               pixel * (p.conv.channels / UNIT) + (int)((uint)tap.channel / UNIT), pixel >= 0);
  }
}

FUNCTION void copy_words(LOCAL struct Stage* stage, WEIGHTS w, const struct LayerParams layer, int first_quad, int k,
                         int local_id) {
  UNROLL for (int first = 0; first < GROUP_TEXELS; first += GROUP_SIZE) {
    const int panel = (first + local_id) / PANEL_TEXELS;
    const int word = (first + local_id) % PANEL_TEXELS / PANEL_QUADS;
    const int quad = local_id % PANEL_QUADS;
    if (panel >= GROUP_PANELS) break;
    const int in_row = (k >> 5) * CHUNK_WORDS + word;
    start_copy(uint4, stage->words[panel] + staged_texel(word, quad), w,
               panel_column(layer, first_quad + panel * PANEL_QUADS) + in_row * PANEL_QUADS + quad,
               is_stored_word(layer, in_row));
  }
}

// The levels come straight from global memory, a chunk ahead.
FUNCTION void fetch_warp_levels(WEIGHTS w, const struct LayerParams layer, const struct Lane lane, int first_quad,
                                int k, PRIVATE struct LaneWeights* weights) {
#if W_BITS > 0
  UNROLL for (int q = 0; q < QUADS; ++q) {
    const int column = panel_column(layer, first_quad + q * PANEL_QUADS) + lane.quad;
    weights[q].levels = fetch_levels(w, layer, column, k + 8 * lane.quarter);
  }
#endif
}

// With FOR_EXPERTS, each tile of rows has its own matrix of a stack, or -1 for none.
#ifdef FOR_EXPERTS
#define TILE_BUFFERS PRODUCT_BUFFERS, GLOBAL const int* tile_experts
#else
#define TILE_BUFFERS PRODUCT_BUFFERS
#endif

KERNEL(mma_tiles, GLOBAL const Unit* x, GLOBAL const float* row_scales, TILE_BUFFERS, PARAMS(ProductParams) p) {
  SHARED struct Stage stages[STAGES];
  const struct LayerParams layer = p.conv.layer;
  const struct GroupTile tile = group_tile(p, GROUP_ID, GROUP_ROWS, GROUP_PANELS * PANEL_QUADS);
#ifdef FOR_EXPERTS
  const int expert = tile_experts[tile.row / GROUP_ROWS];
  if (expert < 0) return;
  w += expert * ((layer.quads + PANEL_QUADS - 1) & -PANEL_QUADS) * layer.row_words;
#endif
  const struct Lane lane = lane_of(LOCAL_ID);
  const int warp_row = LOCAL_ID / 32 / ACROSS * WARP_ROWS;
  const int warp_panel = LOCAL_ID / 32 % ACROSS * QUADS;
  const int warp_quad = tile.quad + warp_panel * PANEL_QUADS;
  const int begin = tile.split * p.split_depth;
  const int end = min(begin + p.split_depth, p.depth);

  struct PixelStart starts[INPUT_TURNS];
  UNROLL for (int turn = 0; turn < INPUT_TURNS; ++turn) starts[turn] =
      pixel_start(p.conv, tile.row + (turn * GROUP_SIZE + LOCAL_ID) / ROW_UNITS, p.rows);
  struct Tap tap = tap_at(p.conv, begin + LOCAL_ID % ROW_UNITS * UNIT);
  float4 sums[ROWS * QUADS];
  UNROLL for (int i = 0; i < ROWS * QUADS; ++i) sums[i] = splat4(0.0f);
  struct LaneWeights next[QUADS];
  fetch_warp_levels(w, layer, lane, warp_quad, begin, next);

  // Each turn fills the stage that the last one used. The first few only fill.
  int filled = 0;
  NO_UNROLL for (int k = begin - (STAGES - 1) * CHUNK; k < end; k += CHUNK) {
    if (k >= begin) {
      await_oldest_stage();
      group_barrier();
    }
    const int ahead = k + (STAGES - 1) * CHUNK;
    if (ahead < end) {
      copy_inputs(stages + filled, x, p, starts, tap, ahead, LOCAL_ID);
      copy_words(stages + filled, w, layer, tile.quad, ahead, LOCAL_ID);
      tap = tap_after(p.conv, tap, CHUNK);
    }
    finish_stage();
    filled = filled == STAGES - 1 ? 0 : filled + 1;
    if (k < begin) continue;

    LOCAL const struct Stage* const stage = stages + filled;
    struct LaneWeights weights[QUADS];
    UNROLL for (int q = 0; q < QUADS; ++q) {
      weights[q] = next[q];
      UNROLL for (int i = 0; i < LANE_WORDS; ++i) weights[q].words[i] =
          stage->words[warp_panel + q][staged_texel(lane_word(lane, i), lane.quad)];
    }
    fetch_warp_levels(w, layer, lane, warp_quad, k + CHUNK < end ? k + CHUNK : k, next);
    uint4 inputs[ROWS / 2];
    UNROLL for (int r = 0; r < ROWS; r += 2) inputs[r / 2] =
        stage->inputs[warp_row + supplied_row(lane, r)][lane.quarter];
    multiply_chunk(weights, lane, k + 8 * lane.quarter, inputs, sums);
  }
  emit_fragments(row_scales, PASS_PRODUCT_BUFFERS, p, lane, tile.split, tile.row + warp_row, warp_quad, sums);
}
