// Any convolution but a depthwise one, with no local memory. A work-item makes TILE_QUADS quads, all of one group, of
// TILE_HEIGHT x TILE_WIDTH pixels. LANES is 4, or the number of a group's input channels if that is less.
#include "conv_input.cl"
#include "epilogue.cl"
#include "window.cl"

#define TILE_PIXELS (TILE_HEIGHT * TILE_WIDTH)

KERNEL(conv_general, INPUT(X) x, LAYER_BUFFERS, PARAMS(ConvParams) p) {
  const int width = p.window.output[2];
  const int tiles_across = (width + TILE_WIDTH - 1) / TILE_WIDTH;
  const int tiles = (p.rows + TILE_HEIGHT - 1) / TILE_HEIGHT * tiles_across;
  // Neighbours share a tile and a panel of weights, and a panel is finished before the next, so both stay in the cache.
  const int items_in_panel = (min(p.layer.quads, PANEL_QUADS) + TILE_QUADS - 1) / TILE_QUADS;
  const int tile = GLOBAL_ID / items_in_panel % tiles;
  const int first_quad = GLOBAL_ID / items_in_panel / tiles * PANEL_QUADS + GLOBAL_ID % items_in_panel * TILE_QUADS;
  if (first_quad >= p.layer.quads) return;
  const int first_row = tile / tiles_across * TILE_HEIGHT;
  const int first_column = tile % tiles_across * TILE_WIDTH;
  const int column = weight_column(p.layer, first_quad);
  const int first_channel = (p.layer.first_quad + first_quad) / p.layer.group_quads * p.channels;

  // A tile that overhangs the output repeats its last row or column.
  struct RowStart row_starts[TILE_HEIGHT];
  UNROLL for (int i = 0; i < TILE_HEIGHT; ++i) row_starts[i] = row_start(p.window, min(first_row + i, p.rows - 1));
  int column_starts[TILE_WIDTH];
  UNROLL for (int j = 0; j < TILE_WIDTH; ++j) column_starts[j] =
      window_start(p.window, 2, min(first_column + j, width - 1));

  float4 sums[TILE_QUADS][TILE_PIXELS];
  UNROLL for (int i = 0; i < TILE_QUADS * TILE_PIXELS; ++i) sums[i / TILE_PIXELS][i % TILE_PIXELS] = splat4(0.0f);
  int k = 0;
  for (int tap_plane = 0; tap_plane < p.window.taps[0]; ++tap_plane) {
    for (int tap_row = 0; tap_row < p.window.taps[1]; ++tap_row) {
      int rows[TILE_HEIGHT];
      UNROLL for (int i = 0; i < TILE_HEIGHT; ++i) rows[i] = row_under(p.window, row_starts[i], tap_plane, tap_row);
      for (int tap = 0; tap < p.window.taps[2]; ++tap, k += p.padded_channels) {
        int sources[TILE_PIXELS];
        UNROLL for (int i = 0; i < TILE_PIXELS; ++i) {
          const int pixel = pixel_under(p.window, rows[i / TILE_WIDTH], column_starts[i % TILE_WIDTH], tap);
          sources[i] = pixel * p.input_channels + first_channel;  // Negative for padding.
        }
        const int channels = LANES < 4 ? LANES : p.channels;
        for (int c = 0; c < channels; c += 4) {
          float4 inputs[TILE_PIXELS];
          UNROLL for (int i = 0; i < TILE_PIXELS; ++i) inputs[i] =
              sources[i] >= 0 ? load_channels(x, sources[i], c, channels) : splat4(0.0f);
          float4 weights[TILE_QUADS][4];
          UNROLL for (int q = 0; q < TILE_QUADS; ++q) load_weights4(w, p.layer, column + q, k + c, weights[q]);
          UNROLL for (int lane = 0; lane < LANES; ++lane) {
            UNROLL for (int i = 0; i < TILE_PIXELS; ++i) {
              UNROLL for (int q = 0; q < TILE_QUADS; ++q) sums[q][i] += member_of(inputs[i], lane) * weights[q][lane];
            }
          }
        }
      }
    }
  }

  UNROLL for (int q = 0; q < TILE_QUADS; ++q) {
    if (first_quad + q >= p.layer.quads) continue;
    const struct Epilogue epilogue = begin_epilogue(PASS_LAYER_BUFFERS, p.layer, first_quad + q);
    UNROLL for (int i = 0; i < TILE_PIXELS; ++i) {
      const int row = first_row + i / TILE_WIDTH;
      const int at = first_column + i % TILE_WIDTH;
      if (row < p.rows && at < width)
        finish_outputs(PASS_LAYER_BUFFERS, p.layer, epilogue, row * width + at, sums[q][i]);
    }
  }
}
