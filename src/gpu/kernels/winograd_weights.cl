// Makes fp32 panels whose taps are the points. A work-item transforms one input channel of one quad.
#include "weights.cl"
#include "winograd.cl"

KERNEL(winograd_weights, WEIGHTS w, GLOBAL float4* transformed, PARAMS(WinogradParams) p) {
  const struct LayerParams layer = p.conv.layer;
  const int channels = 4 * p.fours;
  const int across = GLOBAL_ID % PANEL_QUADS;
  const int channel = GLOBAL_ID / PANEL_QUADS % channels;
  const int panel_quad = GLOBAL_ID / PANEL_QUADS / channels * PANEL_QUADS;
  if (panel_quad >= layer.quads) return;
  const int column = weight_column(layer, panel_quad + across);

  float4 v[POINTS];
  UNROLL for (int tap = 0; tap < 9; ++tap) v[tap / 3 * SIDE + tap % 3] =
      load_weight(w, layer, column, tap * p.conv.padded_channels + channel);
  UNROLL for (int i = 0; i < 3; ++i) transform_weights(v + i * SIDE, 1);
  UNROLL for (int i = 0; i < SIDE; ++i) transform_weights(v + i, SIDE);

  const int first = (layer.first_quad + panel_quad) * (POINTS * channels + 1) + channel * PANEL_QUADS + across;
  UNROLL for (int point = 0; point < POINTS; ++point) transformed[first + point * channels * PANEL_QUADS] = v[point];
}
