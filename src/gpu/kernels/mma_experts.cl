// CUDA only. As experts.cl, with the sums of mma_panel.cl.
#include "experts_params.h"
#include "mma_panel.cl"

KERNEL(mma_experts, INPUT(X) x, GLOBAL const int* choices, WEIGHTS w, GLOBAL const float* bias, OUTPUT(Y) y,
       GLOBAL int* fault, PARAMS(ExpertsParams) params) {
  SHARED float4 found[PANEL_SUMS];
  struct ProductParams p = params.product;
  p.rows = 1;
  const struct LayerParams layer = p.conv.layer;
  const int choice = GROUP_ID / params.panels;
  const int expert = choices[choice];
  if (expert < 0 || expert >= params.experts) return report_fault(fault, (int64)expert);
  const int panel = expert * params.panels + GROUP_ID % params.panels - layer.first_quad / PANEL_QUADS;
  if (panel < 0 || panel * PANEL_QUADS >= layer.quads) return;

  sum_panel(x + choice / params.choices_per_row * p.conv.channels, nullptr, w, p, panel, LOCAL_ID, found);
  group_barrier();
  const int channel = 4 * (GROUP_ID % params.panels * PANEL_QUADS + LOCAL_ID);
  if (LOCAL_ID >= PANEL_QUADS || channel >= layer.outputs) return;
  float4 v =
      quad_total(found, 0, LOCAL_ID) * load_factors(w, layer, weight_column(layer, panel * PANEL_QUADS + LOCAL_ID));
  if (layer.has_bias != 0) v += load_in_row(f32, bias, expert * layer.outputs + channel, layer.outputs - channel);
  store_in_row(Y, y, choice * layer.outputs + channel, layer.outputs - channel, v);
}
