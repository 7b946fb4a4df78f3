// Adds up the partial sums of product_output.cl, in order. A work-item makes one quad of one row.
#include "epilogue.cl"
#include "product_params.h"

KERNEL(product_finish, GLOBAL const float4* partials, LAYER_BUFFERS, PARAMS(ProductParams) p) {
  const struct LayerParams layer = p.conv.layer;
  const int row = GLOBAL_ID / layer.quads;
  const int quad = GLOBAL_ID % layer.quads;
  if (row >= p.rows) return;
  float4 sums = splat4(0.0f);
  for (int split = 0; split < p.splits; ++split)
    sums += partials[(split * p.rows + row) * layer.group_quads + layer.first_quad + quad];
  finish_outputs(PASS_LAYER_BUFFERS, layer, begin_epilogue(PASS_LAYER_BUFFERS, layer, quad), row, sums);
}
