// Adds up the blocks of norm_block_sums.cl. A work-group takes ACROSS fours of either gradient, and LANES of its
// work-items share the blocks of each.
#include "norm_params.h"
#include "storage.cl"

#define ACROSS (GROUP_SIZE < 8 ? GROUP_SIZE : 8)
#define LANES (GROUP_SIZE / ACROSS)

KERNEL(norm_totals, GLOBAL const float4* sums, GLOBAL float* dscale, GLOBAL float* dbias, PARAMS(NormParams) p) {
  SHARED float4 lane_sums[GROUP_SIZE];
  const int fours = (p.length + 3) / 4;
  const int is_bias = GROUP_ID % 2;
  const int four = GROUP_ID / 2 * ACROSS + LOCAL_ID % ACROSS;
  const bool is_wanted = four < fours && (is_bias != 0 ? p.has_dbias : p.has_dscale) != 0;
  float4 sum = splat4(0.0f);
  for (int block = LOCAL_ID / ACROSS; is_wanted && block < p.blocks; block += LANES)
    sum += sums[(2 * block + is_bias) * fours + four];
  lane_sums[LOCAL_ID] = sum;
  group_barrier();
  if (!is_wanted || LOCAL_ID >= ACROSS) return;
  for (int lane = 1; lane < LANES; ++lane) sum += lane_sums[lane * ACROSS + LOCAL_ID];
  GLOBAL float* const totals = is_bias != 0 ? dbias : dscale;
  store_some(f32, totals, 4 * four, p.length - 4 * four, sum);
}
