// Adds up the blocks of norm_block_sums.cl, in order.
#include "norm_params.h"

KERNEL(norm_totals, GLOBAL const float* sums, GLOBAL float* dscale, GLOBAL float* dbias, PARAMS(NormParams) p) {
  if (GLOBAL_ID >= p.length) return;
  const int stride = (p.length + 3) & -4;
  float dscale_sum = 0.0f;
  float dbias_sum = 0.0f;
  for (int block = 0; block < p.blocks; ++block) {
    dscale_sum += sums[2 * block * stride + GLOBAL_ID];
    dbias_sum += sums[(2 * block + 1) * stride + GLOBAL_ID];
  }
  if (p.has_dscale != 0) dscale[GLOBAL_ID] = dscale_sum;
  if (p.has_dbias != 0) dbias[GLOBAL_ID] = dbias_sum;
}
