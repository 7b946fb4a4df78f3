// A work-group multiplies one row by one panel of an expert that it chose, if that is in this piece of the weights. Its
// work-items lie as in linear_rows.cl, and a smaller group takes the panel's quads in turns.
#include "experts_params.h"
#include "linear_sums.cl"

#define ACROSS (GROUP_SIZE < PANEL_QUADS ? GROUP_SIZE : PANEL_QUADS)
#define LANES (GROUP_SIZE / ACROSS)

KERNEL(experts, INPUT(X) x, GLOBAL const int* choices, WEIGHTS w, GLOBAL const float* bias, OUTPUT(Y) y,
       GLOBAL int* fault, PARAMS(ExpertsParams) params) {
  SHARED float4 lane_sums[LANES][ACROSS];
  const struct ProductParams p = params.product;
  const struct LayerParams layer = p.conv.layer;
  const int choice = GROUP_ID / params.panels;
  const int expert = choices[choice];
  const int first_quad = GROUP_ID % params.panels * PANEL_QUADS;
  const bool is_known = expert >= 0 && expert < params.experts;
  if (!is_known) report_fault(fault, (int64)expert);
  const int in_piece = (is_known ? expert : 0) * params.panels * PANEL_QUADS + first_quad - layer.first_quad;
  const bool is_here = in_piece >= 0 && in_piece < layer.quads;
  const int lane = LOCAL_ID / ACROSS;

  for (int quad = LOCAL_ID % ACROSS, turn = 0; turn < PANEL_QUADS / ACROSS; quad += ACROSS, ++turn) {
    const struct LinearTile tile = linear_tile(p, choice / params.choices_per_row, in_piece + quad);
    float4 sums[1] = {splat4(0.0f)};
    if (is_here) sum_chunks(PASS_TILE_OPERANDS, 0, lane, LANES, sums);
    lane_sums[lane][quad % ACROSS] = sums[0];
    group_barrier();
    const int channel = 4 * (first_quad + quad);
    if (is_here && is_known && lane == 0 && channel < layer.outputs) {
      for (int other = 1; other < LANES; ++other) sums[0] += lane_sums[other][quad % ACROSS];
      float4 v = sums[0] * load_factors(w, layer, tile.column);
      if (layer.has_bias != 0) v += load_in_row(f32, bias, expert * layer.outputs + channel, layer.outputs - channel);
      store_in_row(Y, y, choice * layer.outputs + channel, layer.outputs - channel, v);
    }
    group_barrier();
  }
}
