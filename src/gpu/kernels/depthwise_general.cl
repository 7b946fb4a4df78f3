// Any depthwise convolution. A work-item makes one quad of TILE_WIDTH neighbouring pixels. With GATHERS, a quad's
// inputs are not one aligned quad: the channels are ragged, or each has several outputs.
#include "conv_params.h"
#include "epilogue.cl"
#include "window.cl"

KERNEL(depthwise_general, INPUT(X) x, LAYER_BUFFERS, PARAMS(ConvParams) p) {
  const int width = p.window.output[2];
  const int tiles_across = (width + TILE_WIDTH - 1) / TILE_WIDTH;
  const int quad = GLOBAL_ID % p.layer.quads;
  const int tile = GLOBAL_ID / p.layer.quads;
  const int output_row = tile / tiles_across;
  if (output_row >= p.rows) return;
  const int first_column = tile % tiles_across * TILE_WIDTH;
  const struct RowStart start = row_start(p.window, output_row);
  const int column = weight_column(p.layer, quad);
  const int first_output = (p.layer.first_quad + quad) * 4;
#if GATHERS
  int channels[4];
  UNROLL for (int i = 0; i < 4; ++i) channels[i] =
      min(first_output + i, p.layer.outputs - 1) / (p.layer.outputs / p.input_channels);
#endif

  float4 sums[TILE_WIDTH];
  UNROLL for (int i = 0; i < TILE_WIDTH; ++i) sums[i] = splat4(0.0f);
  for (int tap_plane = 0; tap_plane < p.window.taps[0]; ++tap_plane) {
    for (int tap_row = 0; tap_row < p.window.taps[1]; ++tap_row) {
      const int row = row_under(p.window, start, tap_plane, tap_row);
      if (row < 0) continue;
      const int first_tap = (tap_plane * p.window.taps[1] + tap_row) * p.window.taps[2];
      for (int tap = 0; tap < p.window.taps[2]; ++tap) {
        const float4 weight = load_weight(w, p.layer, column, first_tap + tap);
        UNROLL for (int i = 0; i < TILE_WIDTH; ++i) {
          const int pixel =
              pixel_under(p.window, row, window_start(p.window, 2, min(first_column + i, width - 1)), tap);
          if (pixel < 0) continue;
          const int index = pixel * p.input_channels;
#if GATHERS
          sums[i] += weight * make_float4(load(X, x, index + channels[0]), load(X, x, index + channels[1]),
                                          load(X, x, index + channels[2]), load(X, x, index + channels[3]));
#else
          sums[i] += weight * load4(X, x, index + first_output);
#endif
        }
      }
    }
  }

  const struct Epilogue epilogue = begin_epilogue(PASS_LAYER_BUFFERS, p.layer, quad);
  UNROLL for (int i = 0; i < TILE_WIDTH; ++i) {
    if (first_column + i < width)
      finish_outputs(PASS_LAYER_BUFFERS, p.layer, epilogue, output_row * width + first_column + i, sums[i]);
  }
}
