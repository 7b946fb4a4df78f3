#include "gpu/recipes/window.h"

#include <algorithm>

namespace nybble::gpu {

WindowParams window_params(const Window& window, const Problem& problem) {
  constexpr int64_t kWidestTile = 32;
  WindowParams params = {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {}};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const size_t place = kMostSpatialAxes - window.rank() + axis;
    params.input[place] = to_int(problem.inputs[0].shape[axis + 1]);
    params.output[place] = to_int(problem.outputs[0].shape[axis + 1]);
    params.taps[place] = to_int(window.kernel[axis]);
    params.strides[place] = to_int(window.strides[axis]);
    params.dilations[place] = to_int(window.dilations[axis]);
    params.before[place] = to_int(window.before[axis].value());
    to_int(window.before[axis].value() + params.input[place] + to_int(window.after[axis].value()) +
           window.strides[axis] + window.dilations[axis] + kWidestTile);
  }
  return params;
}

ConvParams conv_params(const Layer& layer, const Problem& problem, size_t piece) {
  const WindowParams window = window_params(layer.op().window, problem);
  return {.layer = layer.params(piece),
          .window = window,
          .rows = to_int(layer.pixels() / std::max(window.output[kWidthAxis], 1)),
          .input_channels = to_int(problem.inputs[Conv::kX].shape.back()),
          .channels = to_int(layer.layout().format.shape.channels),
          .padded_channels = to_int(layer.layout().padded_channels)};
}

}  // namespace nybble::gpu
