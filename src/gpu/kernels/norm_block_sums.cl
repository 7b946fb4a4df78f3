// The gradients of a norm's scale and bias within one block of rows, four columns to a work-item. `sums` are
// [block][scale's, bias's][fours].
#include "norm_params.h"
#include "storage.cl"

#define RUN 16

KERNEL(norm_block_sums, INPUT(X) dy, INPUT(X) x, GLOBAL const float* means, GLOBAL const float* inverse_deviations,
       GLOBAL float4* sums, PARAMS(NormParams) p) {
  const int fours = (p.length + 3) / 4;
  const int block = GLOBAL_ID / fours;
  const int four = GLOBAL_ID % fours;
  if (block >= p.blocks) return;
  const int end = min((block + 1) * p.block_rows, p.rows);
  float4 dscale = splat4(0.0f);
  float4 dbias = splat4(0.0f);
  for (int start = block * p.block_rows; start < end; start += RUN) {
    float4 dscale_run = splat4(0.0f);
    float4 dbias_run = splat4(0.0f);
    for (int row = start; row < min(start + RUN, end); ++row) {
      const int index = row * p.length + 4 * four;
      const float4 g = load_in_row(X, dy, index, p.length - 4 * four);
      const float4 centred = load_in_row(X, x, index, p.length - 4 * four) - (p.has_means != 0 ? means[row] : 0.0f);
      dscale_run += g * (centred * inverse_deviations[row]);
      dbias_run += g;
    }
    dscale += dscale_run;
    dbias += dbias_run;
  }
  sums[2 * block * fours + four] = dscale;
  sums[(2 * block + 1) * fours + four] = dbias;
}
