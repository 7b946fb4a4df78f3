// Turns a layer's sums into its outputs: activation(sum * factor + bias + residual) * gate.
// Y, RESIDUAL and GATE are storages. With RAGGED, a group's outputs are not whole quads.
#include "fault.cl"
#include "functions.cl"
#include "weights.cl"

// A kernel that leaves its sums to another has no Y.
#ifdef Y

// A kernel's buffers after its x, and how to pass them on.
#define LAYER_BUFFERS                                                                                          \
  WEIGHTS w, GLOBAL const float *bias, INPUT(RESIDUAL) residual, GLOBAL const float *slopes, INPUT(GATE) gate, \
      OUTPUT(Y) y, GLOBAL int *fault
#define PASS_LAYER_BUFFERS w, bias, residual, slopes, gate, y, fault

// What all of a quad's pixels share.
struct Epilogue {
  int channel;
  int count;
  float4 factors;
  float4 bias;
  float4 slopes;
};

// `quad` must be below layer.quads.
FUNCTION struct Epilogue begin_epilogue(LAYER_BUFFERS, const struct LayerParams layer, int quad) {
  struct Epilogue e;
  const int in_layer = layer.first_quad + quad;
#if RAGGED
  const int in_group = in_layer % layer.group_quads * 4;
  e.channel = in_layer / layer.group_quads * layer.group_outputs + in_group;
  e.count = layer.group_outputs - in_group;
#else
  e.channel = in_layer * 4;
  e.count = 4;
#endif
  e.factors = load_factors(w, layer, weight_column(layer, quad));
  e.bias = layer.has_bias != 0 ? load_in_row(f32, bias, e.channel, e.count) : splat4(0.0f);
  e.slopes = layer.has_slopes != 0 ? load_in_row(f32, slopes, e.channel, e.count) : splat4(1.0f);
  return e;
}

// One pixel's. y may be the residual, so no compiler moves these loads ahead of an earlier pixel's stores by itself.
struct Addends {
  float4 residual;
  float4 gate;
};

// `pixel` counts the output's rows or pixels, across the batch.
FUNCTION struct Addends load_addends(LAYER_BUFFERS, const struct LayerParams layer, const struct Epilogue e,
                                     int pixel) {
  const int index = pixel * layer.outputs + e.channel;
  struct Addends addends;
  addends.residual = layer.has_residual != 0 ? load_in_row(RESIDUAL, residual, index, e.count) : splat4(0.0f);
  addends.gate = layer.has_gate != 0 ? load_in_row(GATE, gate, index, e.count) : splat4(1.0f);
  return addends;
}

FUNCTION float4 output_values(const struct LayerParams layer, const struct Epilogue e, const struct Addends addends,
                              float4 sums) {
  float4 v = sums * e.factors + e.bias + addends.residual;
  if (layer.has_slopes != 0) {
    v = make_float4(function_leaky_relu(v.x, e.slopes.x, 0.0f), function_leaky_relu(v.y, e.slopes.y, 0.0f),
                    function_leaky_relu(v.z, e.slopes.z, 0.0f), function_leaky_relu(v.w, e.slopes.w, 0.0f));
  }
  return each_of4(ACTIVATION, v, layer.alpha, layer.beta) * addends.gate;
}

FUNCTION void store_outputs(LAYER_BUFFERS, const struct LayerParams layer, const struct Epilogue e, int pixel,
                            float4 v) {
  watch_range(Y, fault, first_members(v, e.count, 0.0f));
  store_in_row(Y, y, pixel * layer.outputs + e.channel, e.count, v);
}

FUNCTION void finish_outputs(LAYER_BUFFERS, const struct LayerParams layer, const struct Epilogue e, int pixel,
                             float4 sums) {
  const struct Addends addends = load_addends(PASS_LAYER_BUFFERS, layer, e, pixel);
  store_outputs(PASS_LAYER_BUFFERS, layer, e, pixel, output_values(layer, e, addends, sums));
}

#endif
