// A depthwise convolution with a small, dense window of TAPS_DOWN x TAPS_ACROSS over whole quads. A work-item makes one
// quad of TILE_HEIGHT x TILE_WIDTH pixels, and loads each input under them once.
#include "conv_params.h"
#include "epilogue.cl"
#include "window.cl"

#define INPUT_HEIGHT ((TILE_HEIGHT - 1) * STRIDE_DOWN + TAPS_DOWN)
#define INPUT_WIDTH ((TILE_WIDTH - 1) * STRIDE_ACROSS + TAPS_ACROSS)

KERNEL(depthwise_sliding, INPUT(X) x, LAYER_BUFFERS, PARAMS(ConvParams) p) {
  const int height = p.window.output[1];
  const int width = p.window.output[2];
  const int tiles_down = (height + TILE_HEIGHT - 1) / TILE_HEIGHT;
  const int tiles_across = (width + TILE_WIDTH - 1) / TILE_WIDTH;
  const int quad = GLOBAL_ID % p.layer.quads;
  const int tile = GLOBAL_ID / p.layer.quads;
  const int image = tile / tiles_across / tiles_down;
  if (image >= p.rows / height) return;
  const int first_row = tile / tiles_across % tiles_down * TILE_HEIGHT;
  const int first_column = tile % tiles_across * TILE_WIDTH;
  const int top = window_start(p.window, 1, first_row);
  const int left = window_start(p.window, 2, first_column);
  const int column = weight_column(p.layer, quad);
  const int channel = (p.layer.first_quad + quad) * 4;

  float4 sums[TILE_HEIGHT][TILE_WIDTH];
  UNROLL for (int i = 0; i < TILE_HEIGHT * TILE_WIDTH; ++i) sums[i / TILE_WIDTH][i % TILE_WIDTH] = splat4(0.0f);
#if TILE_HEIGHT > 1
  float4 weights[TAPS_DOWN][TAPS_ACROSS];
  UNROLL
#else
  NO_UNROLL
#endif
  for (int r = 0; r < INPUT_HEIGHT; ++r) {
    const bool has_row = is_within(top + r, p.window.input[1]);
    const int row = (image * p.window.input[1] + (has_row ? top + r : 0)) * p.window.input[2];
    float4 inputs[INPUT_WIDTH];
    UNROLL for (int c = 0; c < INPUT_WIDTH; ++c) {
      inputs[c] = has_row && is_within(left + c, p.window.input[2])
                      ? load4(X, x, (row + left + c) * p.input_channels + channel)
                      : splat4(0.0f);
    }
    UNROLL for (int i = 0; i < TILE_HEIGHT; ++i) {
      const int tap_row = r - i * STRIDE_DOWN;
      if (tap_row < 0 || tap_row >= TAPS_DOWN) continue;
      UNROLL for (int tap = 0; tap < TAPS_ACROSS; ++tap) {
#if TILE_HEIGHT > 1
        // The tile's top row comes to each weight first.
        if (i == 0) weights[tap_row][tap] = load_weight(w, p.layer, column, tap_row * TAPS_ACROSS + tap);
        const float4 weight = weights[tap_row][tap];
#else
        const float4 weight = load_weight(w, p.layer, column, tap_row * TAPS_ACROSS + tap);
#endif
        UNROLL for (int j = 0; j < TILE_WIDTH; ++j) sums[i][j] += weight * inputs[j * STRIDE_ACROSS + tap];
      }
    }
  }

  const struct Epilogue epilogue = begin_epilogue(PASS_LAYER_BUFFERS, p.layer, quad);
  UNROLL for (int i = 0; i < TILE_HEIGHT; ++i) {
    UNROLL for (int j = 0; j < TILE_WIDTH; ++j) {
      if (first_row + i >= height || first_column + j >= width) continue;
      const int pixel = (image * height + first_row + i) * width + first_column + j;
      finish_outputs(PASS_LAYER_BUFFERS, p.layer, epilogue, pixel, sums[i][j]);
    }
  }
}
