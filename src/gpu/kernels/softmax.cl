#include "softmax_params.h"
#include "team.cl"

KERNEL(softmax, INPUT(X) x, OUTPUT(Y) y, PARAMS(SoftmaxParams) p) {
  DECLARE_TEAM(team);
  const int first = GROUP_ID * p.length;
#define load_x(i) within_row(load_in_row(X, x, first + (i), p.length - (i)), p.length - (i), -INFINITY)

  float largest = -INFINITY;
  FOR_FOURS(i, team, p.length) largest = fmax(largest, largest_of(load_x(i)));
  largest = team_max(team, largest);

  float4 sums = splat4(0.0f);
  FOR_RUNS(start, team, p.length) {
    float4 run = splat4(0.0f);
    FOR_FOURS_OF_RUN(i, start, p.length) run += exp4(load_x(i) - largest);
    sums += run;
  }
  const float sum = team_sum(team, sums);

  const float log_sum = log(sum);
  const float inverse_sum = 1.0f / sum;
  FOR_FOURS(i, team, p.length) {
    const float4 shifted = load_x(i) - largest;
    const float4 result = p.is_log != 0 ? shifted - log_sum : exp4(shifted) * inverse_sum;
    store_in_row(Y, y, first + i, p.length - i, result);
  }
}
