// The rows of the method table, by family.
#pragma once

#include "gpu/methods.h"

namespace nybble::gpu {

std::span<const Kernel> attention_kernels();
std::span<const Kernel> cast_kernels();
std::span<const Kernel> copy_kernels();
std::span<const Kernel> depthwise_kernels();
std::span<const Kernel> elementwise_kernels();
std::span<const Kernel> experts_groups_kernels();
std::span<const Kernel> experts_kernels();
std::span<const Kernel> few_rows_kernels();
std::span<const Kernel> general_conv_kernels();
std::span<const Kernel> input_weights_kernels();
std::span<const Kernel> lookup_kernels();
std::span<const Kernel> matmul_kernels();
std::span<const Kernel> mma_attention_kernels();
std::span<const Kernel> mma_kernels();
std::span<const Kernel> norm_gradient_kernels();
std::span<const Kernel> norm_kernels();
std::span<const Kernel> pool_kernels();
std::span<const Kernel> product_kernels();
std::span<const Kernel> recurrence_kernels();
std::span<const Kernel> reduce_kernels();
std::span<const Kernel> route_kernels();
std::span<const Kernel> selection_kernels();
std::span<const Kernel> short_conv_kernels();
std::span<const Kernel> simd_matrix_kernels();
std::span<const Kernel> softmax_kernels();
std::span<const Kernel> wgmma_kernels();
std::span<const Kernel> winograd_kernels();

bool has_input_weights(const Step& step);
bool is_elementwise_step(const Step& step);
bool is_experts_step(const Step& step);
bool is_float_map_step(const Step& step);
bool is_lookup_step(const Step& step);
bool is_matmul_step(const Step& step);

}  // namespace nybble::gpu
