// Metal only. A tiled product through SIMD-group matrices of 8x8 floats or halves. Each SIMD-group makes a strip of
// columns.
#include "staged_tiles.cl"

#define STRIP_COLUMNS (GROUP_COLUMNS * 32 / GROUP_SIZE)
#define DOWN (GROUP_ROWS / 8)
#define ACROSS (STRIP_COLUMNS / 8)

#define Staged_f32 float
#define Staged_f16 Half
#define Staged PASTE(Staged_, OPERAND)
typedef metal::simdgroup_matrix<Staged, 8, 8> OperandMatrix;

KERNEL(simd_tiles, INPUT(X) x, GLOBAL const float* row_scales, PRODUCT_BUFFERS, PARAMS(ProductParams) p) {
  SHARED Staged4 inputs[GROUP_ROWS * CHUNK_FOURS];
  // The sums have no more rows than a chunk, and until the end their memory holds the weights.
  SHARED float4 results[CHUNK * GROUP_QUADS];
  LOCAL Staged4* const weights = (LOCAL Staged4*)results;
  const struct GroupTile tile = group_tile(p, GROUP_ID, GROUP_ROWS, GROUP_QUADS);
  const int strip = SUBGROUP_ID * STRIP_COLUMNS;
  struct InputCursor cursor = input_cursor(p, tile, LOCAL_ID);

  metal::simdgroup_float8x8 sums[DOWN][ACROSS];
  UNROLL for (int i = 0; i < DOWN * ACROSS; ++i) sums[i / ACROSS][i % ACROSS] =
      metal::make_filled_simdgroup_matrix<float, 8, 8>(0.0f);
  const int end = min((tile.split + 1) * p.split_depth, p.depth);
  for (int k = tile.split * p.split_depth; k < end; k += CHUNK) {
    stage_inputs(inputs, x, p, &cursor, k, LOCAL_ID);
    stage_weights(weights, w, p, tile, k, LOCAL_ID);
    group_barrier();
    UNROLL for (int step = 0; step < CHUNK; step += 8) {
      OperandMatrix right[ACROSS];
      UNROLL for (int c = 0; c < ACROSS; ++c) metal::simdgroup_load(
          right[c], (LOCAL const Staged*)weights + strip + step * GROUP_COLUMNS + 8 * c, GROUP_COLUMNS);
      UNROLL for (int r = 0; r < DOWN; ++r) {
        OperandMatrix left;
        metal::simdgroup_load(left, (LOCAL const Staged*)inputs + 8 * r * CHUNK + step, CHUNK);
        UNROLL for (int c = 0; c < ACROSS; ++c)
            metal::simdgroup_multiply_accumulate(sums[r][c], left, right[c], sums[r][c]);
      }
    }
    group_barrier();
  }

  UNROLL for (int r = 0; r < DOWN; ++r) {
    UNROLL for (int c = 0; c < ACROSS; ++c) metal::simdgroup_store(
        sums[r][c], (LOCAL float*)results + strip + 8 * r * GROUP_COLUMNS + 8 * c, GROUP_COLUMNS);
  }
  group_barrier();
  emit_staged(results, row_scales, PASS_PRODUCT_BUFFERS, p, tile, LOCAL_ID);
}
