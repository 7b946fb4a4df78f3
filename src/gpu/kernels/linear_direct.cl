// A linear layer with no local memory: each work-item sums its own tile. Neighbours share their rows and a panel of
// weights, and a panel is finished for BLOCK_TILES tiles of rows before the next, so that both stay in the cache.
#include "linear_sums.cl"

#define ITEMS_ACROSS (PANEL_QUADS / QUADS)

KERNEL(linear_direct, INPUT(X) x, PRODUCT_BUFFERS, PARAMS(ProductParams) p) {
  const int panels = (p.conv.layer.quads + PANEL_QUADS - 1) / PANEL_QUADS;
  const int row_tiles = (p.rows + ROWS - 1) / ROWS;
  const int split = GLOBAL_ID / ITEMS_ACROSS / (row_tiles * panels);
  const int in_split = GLOBAL_ID / ITEMS_ACROSS - split * row_tiles * panels;
  const int block_start = in_split / (BLOCK_TILES * panels) * BLOCK_TILES;
  const int block_tiles = min(row_tiles - block_start, BLOCK_TILES);
  const int in_block = in_split - block_start * panels;
  const int first_row = (block_start + in_block % block_tiles) * ROWS;
  const int first_quad = in_block / block_tiles * PANEL_QUADS + GLOBAL_ID % ITEMS_ACROSS * QUADS;
  if (split >= p.splits || first_quad >= p.conv.layer.quads) return;

  const struct LinearTile tile = linear_tile(p, first_row, first_quad);
  float4 sums[ROWS * QUADS];
  sum_chunks(PASS_TILE_OPERANDS, split, 0, 1, sums);
  emit_tile(PASS_PRODUCT_BUFFERS, p, split, first_row, first_quad, 1, sums);
}
