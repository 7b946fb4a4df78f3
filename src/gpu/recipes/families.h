// The rows of the method table, by family.
#pragma once

#include "gpu/methods.h"

namespace nybble::gpu {

std::span<const Kernel> general_conv_kernels();
std::span<const Kernel> depthwise_kernels();
std::span<const Kernel> pool_kernels();

}  // namespace nybble::gpu
