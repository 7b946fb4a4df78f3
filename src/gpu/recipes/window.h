// What the recipes of convolutions and pools share.
#pragma once

#include "gpu/kernels/conv_params.h"
#include "gpu/recipes/layer.h"

namespace nybble::gpu {

enum WindowAxis : uint8_t { kDepthAxis, kHeightAxis, kWidthAxis };

// Throws a DeviceError if a coordinate under the window may be beyond 32 bits.
WindowParams window_params(const Window& window, const Problem& problem);

ConvParams conv_params(const Layer& layer, const Problem& problem, size_t piece);

// What one work-item does, in operations on four floats.
struct ItemWork {
  double arithmetic = 0;
  double loads = 0;
  int live_quads = 0;  // The values that it keeps in registers.
};

// Estimated nanoseconds for one dispatch.
double window_cost(const Request& request, int64_t items, const ItemWork& work);

// The arithmetic that turns packed words into one quad of weights.
double decoding_work(const WeightFormat& format, const DeviceInfo& device);

}  // namespace nybble::gpu
