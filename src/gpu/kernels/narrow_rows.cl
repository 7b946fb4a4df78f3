// Rows of x as fp16, each divided by the power of two that brings its largest finite element to the top of that range.
// A convolution's row is a whole image. A work-group takes one of a row's parts. If there are several, one launch
// MEASURES them, and a second CONVERTS. With HAS_NORM, a row is whole, and first goes through an RMS norm. If it
// GATHERS, each is the row of x that `sources` names, or is left out for -1.
#include "conv_input.cl"
#include "narrow_params.h"
#include "team.cl"

FUNCTION float finite_size(float value) { return fabs(value) < INFINITY ? fabs(value) : 0.0f; }

// Those that become the result's from `index` on.
FUNCTION float4 load_padded(INPUT(X) x, const struct NarrowParams p, int index) {
#if IS_PADDED
  const int pixel = index / p.padded_channels;
  const int channel = index - pixel * p.padded_channels;
  return channel < p.channels ? load_channels(x, pixel * p.channels, channel, p.channels) : splat4(0.0f);
#else
  return load4(X, x, index);
#endif
}

#if TILE_ROWS == 0

#define store_narrowed(y, p, row, first, i, v) store4_f16(y, (first) + (i), v)

#else

// CUDA only. As wgmma_tiles.cl has x in shared memory: [tile][stage][TILE_ROWS][64], with rows in the order of
// mma_fragments.cl, pairs in that of mma_weights.cl, and the swizzle of `wgmma_descriptor`.
FUNCTION void store_narrowed(OUTPUT_f16 y, const struct NarrowParams p, uint row, int first, uint k, float4 v) {
  const uint in_lane = row % (TILE_ROWS / 4);
  const uint staged_row = in_lane / 2 * 8 + row % TILE_ROWS / (TILE_ROWS / 4) * 2 + in_lane % 2;
  const uint stage = row / TILE_ROWS * (p.padded_channels / 64) + k / 64;
  GLOBAL uint* const pairs = (GLOBAL uint*)y + (stage * TILE_ROWS + staged_row) * 32 + k % 32 / 8;
  UNROLL for (uint i = 0; i < 2; ++i) {
    const uint j = k % 64 / 32 * 4 + k % 8 / 2 + i;
    pairs[4 * (j ^ staged_row % 8)] = i == 0 ? half_pair(v.x, v.y) : half_pair(v.z, v.w);
  }
}

#endif

KERNEL(narrow_rows, INPUT(X) x, OUTPUT_f16 y, GLOBAL float* row_scales, GLOBAL float* part_sizes,
       GLOBAL const float* gains, GLOBAL const int* sources, PARAMS(NarrowParams) p) {
  DECLARE_TEAM(team);
  const int row = GROUP_ID / p.parts;
  const int length = p.pixels * p.padded_channels;
  const int part_length = (length / 4 + p.parts - 1) / p.parts * 4;
  const int first = row * length + GROUP_ID % p.parts * part_length;
  const int source = GATHERS ? sources[row] * length : first;
  if (GATHERS && source < 0) return;
  const int count = min(part_length, (row + 1) * length - first);

#define gained(v, i) (HAS_NORM ? (v) * load4_f32(gains, i) : (v))

  float largest = 0.0f;
  float4 squares = splat4(0.0f);
#if MEASURES
  FOR_FOURS(i, team, count) {
    const float4 plain = load_padded(x, p, source + i);
    const float4 v = gained(plain, i);
    squares += plain * plain;
    largest =
        fmax(largest, largest_of(make_float4(finite_size(v.x), finite_size(v.y), finite_size(v.z), finite_size(v.w))));
  }
#else
  for (int part = LOCAL_ID; part < p.parts; part += GROUP_SIZE)
    largest = fmax(largest, part_sizes[row * p.parts + part]);
#endif
  largest = team_max(team, largest);

#if CONVERTS
  const float scale = half_range_scale(largest);
  const float deviation = HAS_NORM ? sqrt(team_sum(team, squares) / (float)count + p.epsilon) : 1.0f;
  FOR_FOURS(i, team, count)
  store_narrowed(y, p, row, first, i, gained(load_padded(x, p, source + i), i) * inverse_of_power(scale));
  if (LOCAL_ID == 0 && GROUP_ID % p.parts == 0) row_scales[row] = scale / deviation;
#else
  if (LOCAL_ID == 0) part_sizes[GROUP_ID] = largest;
#endif
}
