// From a product's partial sums, of which each point is a split. A work-item makes one quad of one tile.
#include "epilogue.cl"
#include "winograd.cl"

KERNEL(winograd_outputs, GLOBAL const float4* partials, LAYER_BUFFERS, PARAMS(WinogradParams) p) {
  const struct LayerParams layer = p.conv.layer;
  const int height = p.conv.window.output[1];
  const int width = p.conv.window.output[2];
  const int tile = GLOBAL_ID / layer.quads;
  const int quad = GLOBAL_ID % layer.quads;
  if (tile >= p.tiles) return;

  float4 v[POINTS];
  UNROLL for (int point = 0; point < POINTS; ++point) v[point] =
      partials[(point * p.tiles + tile) * layer.group_quads + layer.first_quad + quad];
  UNROLL for (int i = 0; i < SIDE; ++i) transform_sums(v + i, SIDE);
  UNROLL for (int i = 0; i < TILE; ++i) transform_sums(v + i * SIDE, 1);

  const struct WinogradTile at = winograd_tile(p, tile);
  const struct Epilogue epilogue = begin_epilogue(PASS_LAYER_BUFFERS, layer, quad);
  UNROLL for (int i = 0; i < TILE * TILE; ++i) {
    const int row = at.row + i / TILE;
    const int column = at.column + i % TILE;
    if (row >= height || column >= width) continue;
    const int pixel = (at.image * height + row) * width + column;
    finish_outputs(PASS_LAYER_BUFFERS, layer, epilogue, pixel, v[i / TILE * SIDE + i % TILE]);
  }
}
