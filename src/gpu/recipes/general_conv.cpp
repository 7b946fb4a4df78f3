#include "gpu/kernels/conv_general_params.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/layer.h"

namespace nybble::gpu {
namespace {

WindowParams window_params(const Window& window, const Shape& input, const Shape& output) {
  WindowParams params = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {}};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const size_t place = kMostSpatialAxes - window.rank() + axis;
    params.input[place] = to_int(input[axis + 1]);
    params.output[place] = to_int(output[axis + 1]);
    params.taps[place] = to_int(window.kernel[axis]);
    params.strides[place] = to_int(window.strides[axis]);
    params.dilations[place] = to_int(window.dilations[axis]);
    params.before[place] = to_int(window.before[axis].value());
  }
  return params;
}

bool is_not_depthwise(const Request& request) { return !Layer(request).layout().is_depthwise; }

double general_conv_cost(const Request& request) {
  return static_cast<double>(request.problem.outputs[0].size) * static_cast<double>(Layer(request).layout().depth);
}

Recipe make_general_conv(const Request& request) {
  const Layer layer(request);
  const Shape& x = request.problem.inputs[Conv::kX].shape;
  Recipe recipe;
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    const ConvGeneralParams params = {.layer = layer.params(piece),
                                      .window = window_params(layer.op().window, x, request.problem.outputs[0].shape),
                                      .pixels = to_int(layer.pixels()),
                                      .input_channels = to_int(x.back()),
                                      .channels = to_int(layer.layout().format.shape.channels),
                                      .padded_channels = to_int(layer.layout().padded_channels)};
    recipe.dispatches.push_back({Source{"conv_general", request.group_size, layer.constants()},
                                 groups_for(layer.pixels() * params.layer.quads, request), layer.buffers(piece),
                                 words_of(params)});
  }
  return recipe;
}

constexpr auto kGeneralConvKernels = std::to_array<Kernel>({
    {"conv.general", is_not_depthwise, general_conv_cost, make_general_conv, {}, 64, kWeightImages},
});

}  // namespace

std::span<const Kernel> general_conv_kernels() { return kGeneralConvKernels; }

}  // namespace nybble::gpu
