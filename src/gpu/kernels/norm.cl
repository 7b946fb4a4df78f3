// Layer norm, or RMS norm with IS_RMS. A row is first centred on a rough mean, so that the variance is a sum of small
// squares however far the row is from zero, and what is left of the mean is found beside it.
// NARROWED is Y if y is stored more narrowly than the model has it, and otherwise f32.
#include "fault.cl"
#include "norm_params.h"
#include "team.cl"

KERNEL(norm, INPUT(X) x, GLOBAL const float* scale, GLOBAL const float* bias, OUTPUT(Y) y, GLOBAL float* means,
       GLOBAL float* inverse_deviations, GLOBAL int* fault, PARAMS(NormParams) p) {
  DECLARE_TEAM(team);
  const int first = GROUP_ID * p.length;
  const float count = (float)p.length;
#define load_x(i) load_in_row(X, x, first + (i), p.length - (i))

  float rough_mean = 0.0f;
#if !IS_RMS
  float4 rough_sums = splat4(0.0f);
  FOR_RUNS(start, team, p.length) {
    float4 run = splat4(0.0f);
    FOR_FOURS_OF_RUN(i, start, p.length) run += load_x(i);
    rough_sums += run;
  }
  rough_mean = team_sum(team, rough_sums) / count;
#endif

  float4 sums = splat4(0.0f);
  float4 squares = splat4(0.0f);
  FOR_RUNS(start, team, p.length) {
    float4 run_sums = splat4(0.0f);
    float4 run_squares = splat4(0.0f);
    FOR_FOURS_OF_RUN(i, start, p.length) {
      const float4 centred = within_row(load_x(i) - rough_mean, p.length - i, 0.0f);
      run_sums += centred;
      run_squares += centred * centred;
    }
    sums += run_sums;
    squares += run_squares;
  }
  const float rest = IS_RMS ? 0.0f : team_sum(team, sums) / count;
  const float variance = team_sum(team, squares) / count - rest * rest;
  const float inverse_deviation = 1.0f / sqrt((variance < 0.0f ? 0.0f : variance) + p.epsilon);

  FOR_FOURS(i, team, p.length) {
    float4 v = (load_x(i) - rough_mean - rest) * inverse_deviation;
    if (p.has_scale != 0) v *= load_in_row(f32, scale, i, p.length - i);
    if (p.has_bias != 0) v += load_in_row(f32, bias, i, p.length - i);
    watch_range(NARROWED, fault, first_members(v, p.length - i, 0.0f));
    store_in_row(Y, y, first + i, p.length - i, v);
  }
  if (team.lane == 0 && p.has_means != 0) means[GROUP_ID] = rough_mean + rest;
  if (team.lane == 0 && p.has_inverse_deviations != 0) inverse_deviations[GROUP_ID] = inverse_deviation;
}
