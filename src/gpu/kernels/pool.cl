// A maximum if IS_MAX, or else an average. A work-item makes four channels of one pixel. With RAGGED, a pixel is not
// whole quads.
#include "functions.cl"
#include "pool_params.h"
#include "storage.cl"
#include "window.cl"

FUNCTION float4 pooled(float4 a, float4 b) {
  if (!IS_MAX) return a + b;
  return make_float4(function_max(a.x, b.x), function_max(a.y, b.y), function_max(a.z, b.z), function_max(a.w, b.w));
}

// How many of a window's taps lie before the coordinate `limit`.
FUNCTION int taps_before(const struct WindowParams window, int axis, int start, int limit) {
  const int distance = max(limit - start, 0);
  const int dilation = window.dilations[axis];
  return min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, window.taps[axis]);
}

KERNEL(pool, INPUT(X) x, OUTPUT(Y) y, PARAMS(PoolParams) p) {
  const int quads = (p.channels + 3) >> 2;
  const int pixel = GLOBAL_ID / quads;
  if (pixel >= p.pixels) return;
  const int channel = (GLOBAL_ID - pixel * quads) * 4;
  const struct RowStart start = row_start(p.window, pixel / p.window.output[2]);
  const int starts[3] = {start.plane, start.row, window_start(p.window, 2, pixel % p.window.output[2])};

  int first[3];
  int end[3];
  float count = 1.0f;
  UNROLL for (int axis = 0; axis < 3; ++axis) {
    first[axis] = taps_before(p.window, axis, starts[axis], 0);
    end[axis] = taps_before(p.window, axis, starts[axis], p.window.input[axis]);
    count *= (float)(taps_before(p.window, axis, starts[axis], p.counted_to[axis]) -
                     taps_before(p.window, axis, starts[axis], p.counted_from[axis]));
  }

  // Each row is summed apart, which keeps a large window's rounding error small.
  const float4 nothing = splat4(IS_MAX ? -INFINITY : 0.0f);
  float4 all = nothing;
  for (int tap_plane = first[0]; tap_plane < end[0]; ++tap_plane) {
    for (int tap_row = first[1]; tap_row < end[1]; ++tap_row) {
      const int row = row_under(p.window, start, tap_plane, tap_row);
      float4 in_row = nothing;
      for (int tap = first[2]; tap < end[2]; ++tap) {
        const int index = (row + starts[2] + tap * p.window.dilations[2]) * p.channels + channel;
        in_row = pooled(in_row, load_in_row(X, x, index, p.channels - channel));
      }
      all = pooled(all, in_row);
    }
  }

  const float4 result = IS_MAX ? all : all / count;
  store_in_row(Y, y, pixel * p.channels + channel, p.channels - channel, result);
}
