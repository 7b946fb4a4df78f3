// Coded panels to fp32 ones. A work-item makes four neighbouring weights of a quad, or else its factors.
#include "dequantise_params.h"
#include "weights.cl"

KERNEL(dequantise, WEIGHTS w, GLOBAL float4* floats, PARAMS(DequantiseParams) p) {
  const int steps = p.float_depth / 4 + 1;
  const int k = GLOBAL_ID / PANEL_QUADS % steps * 4;
  const int panel_quad = GLOBAL_ID / PANEL_QUADS / steps * PANEL_QUADS;
  if (panel_quad >= p.layer.quads) return;
  const int lane = GLOBAL_ID % PANEL_QUADS;
  const int column = weight_column(p.layer, panel_quad + lane);
  const int target = (p.layer.first_quad + panel_quad) * (p.float_depth + 1) + k * PANEL_QUADS + lane;
  if (k == p.float_depth) {
    floats[target] = load_factors(w, p.layer, column);
    return;
  }
  float4 weights[4];
  load_weights4(w, p.layer, column, k / p.float_channels * p.padded_channels + k % p.float_channels, weights);
  UNROLL for (int i = 0; i < 4; ++i) floats[target + i * PANEL_QUADS] = weights[i];
}
