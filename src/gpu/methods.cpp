#include "gpu/methods.h"

#include "gpu/recipes/families.h"

namespace nybble::gpu {
namespace {

// Of the operands' types, the kernels lack only float64.
template <class Record>
bool is_float(const Step& step) {
  return std::holds_alternative<Record>(step.op) && step.writes[0].type.dtype == DType::float32;
}

constexpr uint32_t kResidualInput = 1U << Conv::kResidual;
constexpr uint32_t kLayerActivations = 1U << Conv::kX | kResidualInput | 1U << Conv::kGate;

constexpr auto kMethodTable = std::to_array<Method>({
    {"lookup", is_lookup_step, {lookup_kernels}, 0, 0, 1},
    {"matmul", is_matmul_step, {matmul_kernels}, 0, 0b11, 1},
    {"conv_of_inputs", has_input_weights, {input_weights_kernels}, kResidualInput, kLayerActivations, 1},
    {"conv", is_float<Conv>, {general_conv_kernels, depthwise_kernels}, kResidualInput, kLayerActivations, 1},
    {"pool", is_float<Pool>, {pool_kernels}, 0, 1, 1},
});

}  // namespace

std::vector<const Kernel*> Method::kernels() const {
  std::vector<const Kernel*> all;
  for (const auto family : families) {
    if (family == nullptr) continue;
    for (const Kernel& kernel : family()) all.push_back(&kernel);
  }
  return all;
}

std::span<const Method> methods() { return kMethodTable; }

}  // namespace nybble::gpu
