#include "gpu/recipes/window.h"

#include <algorithm>
#include <cmath>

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

// A CPU's figures were fitted to PoCL on a Zen 3. A GPU's are not measured: they follow from a compute unit of 64
// lanes at 1 GHz, whose cache delivers 64 bytes a cycle, part of them to several lanes at once.
double window_cost(const Request& request, int64_t items, const ItemWork& work) {
  const DeviceInfo& device = request.device();
  if (device.is_cpu) {
    constexpr int kVectorRegisters = 16;
    const double spills = std::max(1.0, std::sqrt(work.live_quads / double{kVectorRegisters}));
    const int64_t rounds = divide_up(groups_for(items, request), device.compute_units);
    return 5000 + static_cast<double>(rounds * request.group_size) * 0.16 * (work.arithmetic + work.loads / 2) * spills;
  }
  // Fewer work-items than this leave a unit waiting for memory, and so do those that take too many registers.
  constexpr int64_t kBusyItems = 256;
  const bool is_mobile = device.vendor == Vendor::adreno || device.vendor == Vendor::mali;
  const double crowding = std::max(1.0, work.live_quads / (is_mobile ? 16.0 : 32.0));
  const double each_unit = std::max<double>(static_cast<double>(items) / device.compute_units, kBusyItems);
  return 5000 + each_unit / 16 * (work.arithmetic + 2 * work.loads) * crowding;
}

double decoding_work(const WeightFormat& format, const DeviceInfo& device) {
  const double widening = device.has_half || !device.is_cpu ? 1 : 10;
  if (!format.is_coded()) return format.dtype == DType::float32 ? 0 : widening;
  return (format.table ? 16 : 5) + (format.dtype == DType::float32 ? 0 : widening / 2);
}

}  // namespace nybble::gpu
