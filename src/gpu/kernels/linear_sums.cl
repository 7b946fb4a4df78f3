// One work-item's sums for ROWS rows and QUADS neighbouring quads of a linear layer, with weights decoded in registers.
#include "conv_input.cl"
#include "product_output.cl"

#if W_BITS > 0 && W_SPAN % 16 == 0
// The neighbours along k that surely share their levels.
#define SEGMENT (W_SPAN % CHUNK == 0 ? CHUNK : 16)
#endif

// Unrolled, every shift is a constant. Large tiles have enough arithmetic to hide a shift that is not.
#if ROWS * QUADS <= 4 || ROWS == 1
#define CHUNK_LOOP UNROLL
#else
#define CHUNK_LOOP NO_UNROLL
#endif

#if HAS_NORM
#define TILE_OPERANDS \
  INPUT(X) x, GLOBAL const float *gains, WEIGHTS w, const struct ProductParams p, const struct LinearTile tile
#define PASS_TILE_OPERANDS PASS(X, x), gains, w, p, tile
#define load_inputs(r, k) (load4(X, x, tile.rows[r] + (k)) * load4_f32(gains, k))
#else
#define TILE_OPERANDS INPUT(X) x, WEIGHTS w, const struct ProductParams p, const struct LinearTile tile
#define PASS_TILE_OPERANDS PASS(X, x), w, p, tile
#define load_inputs(r, k) load_channels(x, tile.rows[r], k, p.conv.channels)
#endif

// A CPU can spread a scalar across a register as it loads it.
#if SCALAR_INPUTS
#define DECLARE_INPUTS(k)
#define input_at(r, k, i) load(X, x, tile.rows[r] + (k) + (i))
#else
#define DECLARE_INPUTS(k) \
  float4 inputs[ROWS];    \
  UNROLL for (int r = 0; r < ROWS; ++r) inputs[r] = load_inputs(r, k)
#define input_at(r, k, i) member_of(inputs[r], i)
#endif

struct LinearTile {
  int rows[ROWS];  // Where each starts in x. A tile that overhangs repeats the last.
  int column;
};

FUNCTION struct LinearTile linear_tile(const struct ProductParams p, int first_row, int first_quad) {
  struct LinearTile tile;
  UNROLL for (int r = 0; r < ROWS; ++r) tile.rows[r] = min(first_row + r, p.rows - 1) * p.conv.channels;
  tile.column = weight_column(p.conv.layer, first_quad);
  return tile;
}

FUNCTION void add_four(TILE_OPERANDS, int k, PRIVATE float4* sums) {
  DECLARE_INPUTS(k);
  float4 weights[QUADS][4];
  UNROLL for (int q = 0; q < QUADS; ++q) load_weights4(w, p.conv.layer, tile.column + q, k, weights[q]);
  UNROLL for (int i = 0; i < 4; ++i) {
    UNROLL for (int r = 0; r < ROWS; ++r) {
      UNROLL for (int q = 0; q < QUADS; ++q) sums[r * QUADS + q] += input_at(r, k, i) * weights[q][i];
    }
  }
}

#ifdef SEGMENT

// One row multiplies the bare codes, and applies the levels once to their sum. Several share the decoded weights.
FUNCTION void add_segment(TILE_OPERANDS, int chunk, int first, PRIVATE float4* sums) {
  struct Levels levels[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) levels[q] = load_levels(w, p.conv.layer, tile.column + q, chunk + first);
#if ROWS == 1
  float4 products[QUADS];
  UNROLL for (int q = 0; q < QUADS; ++q) products[q] = splat4(0.0f);
  float4 input_sums = splat4(0.0f);
#endif
  CHUNK_LOOP for (int four = first; four < first + SEGMENT; four += 4) {
    DECLARE_INPUTS(chunk + four);
    UNROLL for (int i = 0; i < 4; ++i) {
      UNROLL for (int q = 0; q < QUADS; ++q) {
        const float4 value = load_value(w, tile.column + q, chunk, four & (CHUNK - 4), i);
#if ROWS == 1
        products[q] += input_at(0, chunk + four, i) * value;
#else
        const float4 weight = weight_of(levels[q], value);
        UNROLL for (int r = 0; r < ROWS; ++r) sums[r * QUADS + q] += input_at(r, chunk + four, i) * weight;
#endif
      }
    }
#if ROWS == 1 && !W_SYMMETRIC
    input_sums += load_inputs(0, chunk + four);
#endif
  }
#if ROWS == 1
  UNROLL for (int q = 0; q < QUADS; ++q) {
    sums[q] += levels[q].scale * products[q];
    if (!W_SYMMETRIC) sums[q] += levels[q].offset * sum_of(input_sums);
  }
#endif
}

#endif

// Sets `sums` to those of one split's chunks `lane`, `lane + lanes`, and so on.
FUNCTION void sum_chunks(TILE_OPERANDS, int split, int lane, int lanes, PRIVATE float4* sums) {
  UNROLL for (int i = 0; i < ROWS * QUADS; ++i) sums[i] = splat4(0.0f);
  const int end = min((split + 1) * p.split_depth, p.depth);
  int k = split * p.split_depth + lane * CHUNK;
#ifdef SEGMENT
  for (; k + CHUNK <= end; k += lanes * CHUNK) {
    CHUNK_LOOP for (int first = 0; first < CHUNK; first += SEGMENT) add_segment(PASS_TILE_OPERANDS, k, first, sums);
  }
#elif W_BITS == 0 && ROWS * QUADS == 1 && !SCALAR_INPUTS
  // So that many loads are under way.
  for (; k + CHUNK <= end; k += lanes * CHUNK) {
    UNROLL for (int four = 0; four < CHUNK; four += 4) add_four(PASS_TILE_OPERANDS, k + four, sums);
  }
#endif
  // With one lane, the chunks follow each other.
  for (; k < end; k += lanes == 1 ? end : lanes * CHUNK) {
    const int chunk_end = lanes == 1 ? end : min(k + CHUNK, end);
    NO_UNROLL for (int four = k; four < chunk_end; four += 4) add_four(PASS_TILE_OPERANDS, four, sums);
  }
}
