// What the recipes of convolutions and pools share.
#pragma once

#include "gpu/kernels/conv_params.h"
#include "gpu/recipes/layer.h"

namespace nybble::gpu {

enum WindowAxis : uint8_t { kDepthAxis, kHeightAxis, kWidthAxis };

// Throws a DeviceError if a coordinate under the window may be beyond 32 bits.
WindowParams window_params(const Window& window, const Problem& problem);

ConvParams conv_params(const Layer& layer, const Problem& problem, size_t piece);

}  // namespace nybble::gpu
