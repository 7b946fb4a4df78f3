// Any convolution but a depthwise one. A work-item makes one quad of one pixel.
#include "conv_general_params.h"
#include "epilogue.cl"

KERNEL(conv_general, INPUT(X) x, LAYER_BUFFERS, PARAMS(ConvGeneralParams) p) {
  const int quad = GLOBAL_ID % p.layer.quads;
  const int pixel = GLOBAL_ID / p.layer.quads;
  if (pixel >= p.pixels) return;

  int corner[3];
  int image = pixel;
  UNROLL for (int axis = 2; axis >= 0; --axis) {
    corner[axis] = image % p.window.output[axis] * p.window.strides[axis] - p.window.before[axis];
    image /= p.window.output[axis];
  }
  const int column = weight_column(p.layer, quad);
  const int first_channel = (p.layer.first_quad + quad) / p.layer.group_quads * p.channels;

  float4 sum = splat4(0.0f);
  const int taps = p.window.taps[0] * p.window.taps[1] * p.window.taps[2];
  for (int tap = 0; tap < taps; ++tap) {
    const int place[3] = {tap / (p.window.taps[1] * p.window.taps[2]), tap / p.window.taps[2] % p.window.taps[1],
                          tap % p.window.taps[2]};
    int source = image;
    bool is_inside = true;
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const int at = corner[axis] + place[axis] * p.window.dilations[axis];
      is_inside = is_inside && at >= 0 && at < p.window.input[axis];
      source = is_inside ? source * p.window.input[axis] + at : 0;
    }
    if (!is_inside) continue;
    for (int c = 0; c < p.channels; c += 4) {
      const float4 v = load_some(X, x, source * p.input_channels + first_channel + c, p.channels - c);
      float4 weights[4];
      load_weights4(w, p.layer, column, tap * p.padded_channels + c, weights);
      sum += v.x * weights[0] + v.y * weights[1] + v.z * weights[2] + v.w * weights[3];
    }
  }
  finish_outputs(PASS_LAYER_BUFFERS, p.layer, begin_epilogue(PASS_LAYER_BUFFERS, p.layer, quad), pixel, sum);
}
