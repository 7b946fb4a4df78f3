// With u = (x - mean) * r and g = dy * scale:  dx = r * (g - mean(g) - u * mean(g * u)). An RMS norm's lacks mean(g).
#include "norm_params.h"
#include "team.cl"

KERNEL(norm_dx, INPUT(X) dy, INPUT(X) x, GLOBAL const float* scale, GLOBAL const float* means,
       GLOBAL const float* inverse_deviations, OUTPUT(X) dx, PARAMS(NormParams) p) {
  DECLARE_TEAM(team);
  const int first = GROUP_ID * p.length;
  const float mean = p.has_means != 0 ? means[GROUP_ID] : 0.0f;
  const float r = inverse_deviations[GROUP_ID];
#define load_u(i) ((load_in_row(X, x, first + (i), p.length - (i)) - mean) * r)
#define load_g(i)                                    \
  (load_in_row(X, dy, first + (i), p.length - (i)) * \
   (p.has_scale != 0 ? load_in_row(f32, scale, i, p.length - (i)) : splat4(1.0f)))

  float4 g_sums = splat4(0.0f);
  float4 gu_sums = splat4(0.0f);
  FOR_RUNS(start, team, p.length) {
    float4 g_run = splat4(0.0f);
    float4 gu_run = splat4(0.0f);
    FOR_FOURS_OF_RUN(i, start, p.length) {
      const float4 g = load_g(i);
      g_run += g;
      gu_run += g * within_row(load_u(i), p.length - i, 0.0f);
    }
    g_sums += g_run;
    gu_sums += gu_run;
  }
  const float g_sum = team_sum(team, g_sums);
  const float mean_g = p.has_means != 0 ? g_sum / (float)p.length : 0.0f;
  const float mean_gu = team_sum(team, gu_sums) / (float)p.length;

  FOR_FOURS(i, team, p.length) {
    const float4 v = (load_g(i) - mean_g - load_u(i) * mean_gu) * r;
    store_in_row(X, dx, first + i, p.length - i, v);
  }
}
