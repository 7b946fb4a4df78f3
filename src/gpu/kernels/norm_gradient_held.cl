// norm_dx.cl and norm_block_sums.cl in one pass over x and dy. A team takes one block of rows.
#include "held_rows.cl"
#include "norm_params.h"

#define PREFETCHED_ROWS 2

KERNEL(norm_gradient_held, INPUT(X) dy, INPUT(X) x, GLOBAL const float* scale, GLOBAL const float* means,
       GLOBAL const float* inverse_deviations, OUTPUT(X) dx, GLOBAL float4* sums, PARAMS(NormParams) p) {
  SHARED float parts[2][GROUP_SIZE / 32];
  const int block = GROUP_ID * TEAMS + LOCAL_ID / TEAM;
  const int end = min((block + 1) * p.block_rows, p.rows);
  const int row_bytes = p.length * (int)sizeof(*x);
  float4 dscale[HELD];
  float4 dbias[HELD];
  UNROLL for (int n = 0; n < HELD; ++n) dscale[n] = dbias[n] = splat4(0.0f);

  // All teams take as many turns, for their barriers.
  NO_UNROLL for (int row = block * p.block_rows; row < (block + 1) * p.block_rows; ++row) {
    const int real_row = min(row, p.rows - 1);
    const int first = real_row * p.length;
    float4 u[HELD];
    float4 g[HELD];
    UNROLL for (int n = 0; n < HELD; ++n) {
      u[n] = load_held(X, x, first, n);
      g[n] = load_held(X, dy, first, n);
    }
    if (LOCAL_ID % TEAM == 0 && row_bytes % 16 == 0 && row + PREFETCHED_ROWS < end) {
      prefetch_bytes(x + first + PREFETCHED_ROWS * p.length, row_bytes);
      prefetch_bytes(dy + first + PREFETCHED_ROWS * p.length, row_bytes);
    }
    const float mean = p.has_means != 0 ? means[real_row] : 0.0f;
    const float r = inverse_deviations[real_row];
    float4 g_sums = splat4(0.0f);
    float4 gu_sums = splat4(0.0f);
    UNROLL for (int n = 0; n < HELD; ++n) {
      u[n] = within_held((u[n] - mean) * r, n);
      if (row < end) dscale[n] += g[n] * u[n];
      if (row < end) dbias[n] += g[n];
      if (p.has_scale != 0) g[n] *= load_held(f32, scale, 0, n);
      g_sums += g[n];
      gu_sums += g[n] * u[n];
    }
    const float g_sum = row_sum(parts[0], LOCAL_ID, g_sums);
    const float mean_g = p.has_means != 0 ? g_sum / (float)p.length : 0.0f;
    const float mean_gu = row_sum(parts[1], LOCAL_ID, gu_sums) / (float)p.length;
    UNROLL for (int n = 0; n < HELD; ++n) {
      const int left = p.length - held_start(n);
      const float4 v = (g[n] - mean_g - u[n] * mean_gu) * r;
      if (row < end && left > 0) store_in_row(X, dx, first + held_start(n), left, v);
    }
  }

  const int fours = (p.length + 3) / 4;
  if (block >= p.blocks || (p.has_dscale == 0 && p.has_dbias == 0)) return;
  UNROLL for (int n = 0; n < HELD; ++n) {
    if (held_start(n) >= p.length) continue;
    if (p.has_dscale != 0) sums[2 * block * fours + held_start(n) / 4] = dscale[n];
    if (p.has_dbias != 0) sums[(2 * block + 1) * fours + held_start(n) / 4] = dbias[n];
  }
}
