// The rows of the method table, by family.
#pragma once

#include "gpu/methods.h"

namespace nybble::gpu {

std::span<const Kernel> general_conv_kernels();
std::span<const Kernel> depthwise_kernels();
std::span<const Kernel> pool_kernels();

bool has_input_weights(const Step& step);
std::span<const Kernel> input_weights_kernels();
bool is_lookup_step(const Step& step);
std::span<const Kernel> lookup_kernels();
bool is_matmul_step(const Step& step);
std::span<const Kernel> matmul_kernels();

}  // namespace nybble::gpu
