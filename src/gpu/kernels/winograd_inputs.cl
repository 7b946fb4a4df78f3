// Makes the rows of a product: [tile][point][channels]. A work-item transforms four channels of one tile.
#include "conv_input.cl"
#include "window.cl"
#include "winograd.cl"

KERNEL(winograd_inputs, INPUT(X) x, GLOBAL float4* transformed, PARAMS(WinogradParams) p) {
  const struct WindowParams window = p.conv.window;
  const int tile = GLOBAL_ID / p.fours;
  const int four = GLOBAL_ID % p.fours;
  if (tile >= p.tiles) return;
  const struct WinogradTile at = winograd_tile(p, tile);

  float4 v[POINTS];
  UNROLL for (int point = 0; point < POINTS; ++point) {
    const int row = at.row - window.before[1] + point / SIDE;
    const int column = at.column - window.before[2] + point % SIDE;
    const int pixel = (at.image * window.input[1] + row) * window.input[2] + column;
    v[point] = is_within(row, window.input[1]) && is_within(column, window.input[2])
                   ? load_channels(x, pixel * p.conv.channels, 4 * four, p.conv.channels)
                   : splat4(0.0f);
  }
  UNROLL for (int i = 0; i < SIDE; ++i) transform_inputs(v + i * SIDE, 1);
  UNROLL for (int i = 0; i < SIDE; ++i) transform_inputs(v + i, SIDE);
  UNROLL for (int point = 0; point < POINTS; ++point) transformed[(tile * POINTS + point) * p.fours + four] = v[point];
}
