// As norm.cl, but it reads each row once.
#include "fault.cl"
#include "held_rows.cl"
#include "norm_params.h"

KERNEL(norm_held, INPUT(X) x, GLOBAL const float* scale, GLOBAL const float* bias, OUTPUT(Y) y, GLOBAL float* means,
       GLOBAL float* inverse_deviations, GLOBAL int* fault, PARAMS(NormParams) p) {
  SHARED float parts[3][GROUP_SIZE / 32];
  const int row = GROUP_ID * TEAMS + LOCAL_ID / TEAM;
  const int first = min(row, p.rows - 1) * p.length;
  const float share = 1.0f / (float)p.length;
  float4 held[HELD];
  UNROLL for (int n = 0; n < HELD; ++n) held[n] = load_held(X, x, first, n);

  float rough_mean = 0.0f;
  float rest = 0.0f;
#if !IS_RMS
  float4 sums = splat4(0.0f);
  UNROLL for (int n = 0; n < HELD; ++n) sums += held[n];
  rough_mean = row_sum(parts[0], LOCAL_ID, sums) * share;
  sums = splat4(0.0f);
  UNROLL for (int n = 0; n < HELD; ++n) {
    held[n] = within_held(held[n] - rough_mean, n);
    sums += held[n];
  }
  rest = row_sum(parts[1], LOCAL_ID, sums) / (float)p.length;
#endif
  float4 squares = splat4(0.0f);
  UNROLL for (int n = 0; n < HELD; ++n) squares += held[n] * held[n];
  const float variance = row_sum(parts[2], LOCAL_ID, squares) / (float)p.length - rest * rest;
  const float inverse_deviation = 1.0f / sqrt((variance < 0.0f ? 0.0f : variance) + p.epsilon);
  if (row >= p.rows) return;

  UNROLL for (int n = 0; n < HELD; ++n) {
    held[n] = (held[n] - rest) * inverse_deviation;
    if (p.has_scale != 0) held[n] *= load_held(f32, scale, 0, n);
    if (p.has_bias != 0) held[n] += load_held(f32, bias, 0, n);
  }
  UNROLL for (int n = 0; n < HELD; ++n) {
    const int left = p.length - held_start(n);
    if (left <= 0) continue;
    watch_range(NARROWED, fault, first_members(held[n], left, 0.0f));
    store_in_row(Y, y, first + held_start(n), left, held[n]);
  }
  if (LOCAL_ID % TEAM == 0 && p.has_means != 0) means[row] = rough_mean + rest;
  if (LOCAL_ID % TEAM == 0 && p.has_inverse_deviations != 0) inverse_deviations[row] = inverse_deviation;
}
