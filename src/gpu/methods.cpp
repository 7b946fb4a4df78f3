#include "gpu/methods.h"

#include "gpu/recipes/elements.h"
#include "gpu/recipes/families.h"

namespace nybble::gpu {
namespace {

template <class... Records>
bool is_any(const Step& step) {
  return (std::holds_alternative<Records>(step.op) || ...);
}

template <class... Records>
bool is_any_but_float64(const Step& step) {
  return is_any<Records...>(step) && has_no_float64(step);
}

template <class Record>
bool is_float32(const Step& step) {
  return is_any<Record>(step) && step.writes[0].type.dtype == DType::float32;
}

bool is_conv_step(const Step& step) { return is_float32<Conv>(step) && !step.has_input(Conv::kUnit); }

bool is_attention_step(const Step& step) {
  return is_float32<Attention>(step) && !step.has_input(Attention::kBias) &&
         step.reads[Attention::kKeys].type.shape[1] == step.reads[Attention::kQueries].type.shape[1];
}

constexpr uint32_t kFirst = 1;
constexpr uint32_t kEvery = ~0U;
constexpr uint32_t kResidualInput = 1U << Conv::kResidual;
constexpr uint32_t kLayerActivations = 1U << Conv::kX | kResidualInput | 1U << Conv::kGate;
constexpr uint32_t kAttended = 1U << Attention::kQueries | 1U << Attention::kKeys | 1U << Attention::kValues;

// Name, steps, kernels, overwritable inputs, and the inputs and outputs that may be fp16.
constexpr auto kMethodTable = std::to_array<Method>({
    {"conv_of_inputs", has_input_weights, {input_weights_kernels}, kResidualInput, kLayerActivations, kFirst},
    {"conv",
     is_conv_step,
     {product_kernels, few_rows_kernels, mma_kernels, wgmma_kernels, simd_matrix_kernels, general_conv_kernels,
      winograd_kernels, depthwise_kernels},
     kResidualInput,
     kLayerActivations,
     kFirst},
    {"lookup", is_lookup_step, {lookup_kernels}, 0, 0, kFirst},
    {"attention", is_attention_step, {attention_kernels, mma_attention_kernels}, 0, kAttended, kFirst},
    {"cached_attention", is_any<CachedAttention>, {attention_kernels, mma_attention_kernels}, 0, kAttended, kFirst},
    {"short_conv", is_any<CachedConv>, {short_conv_kernels}},
    {"recurrence", is_any<Recurrence>, {recurrence_kernels}},
    {"route", is_any<Route>, {route_kernels}},
    {"experts", is_experts_step, {experts_kernels, experts_groups_kernels}},
    {"matmul", is_matmul_step, {matmul_kernels}, 0, kEvery, kFirst},
    {"pool", is_float32<Pool>, {pool_kernels}, 0, kFirst, kFirst},
    {"norm", is_any_but_float64<Norm>, {norm_kernels}, kFirst, kFirst, kFirst},
    {"norm_gradient", is_any_but_float64<NormGradient>, {norm_gradient_kernels}, kFirst},
    {"softmax", is_any_but_float64<Softmax>, {softmax_kernels}, kFirst, kFirst, kFirst},
    {"reduce", is_any_but_float64<Reduce>, {reduce_kernels}, 0, kFirst, kFirst},
    {"map", is_float_map_step, {elementwise_kernels}, kEvery, kEvery, kFirst},
    {"exact", is_elementwise_step, {elementwise_kernels}, kEvery},
    {"cast", is_any_but_float64<Cast>, {cast_kernels}, 0, kFirst},
    {"copy", is_any<Transpose, Slice, Expand, Concat>, {copy_kernels}, 0, kEvery, kFirst},
    {"select", is_any<Pad, Gather, Iota, Sizes>, {selection_kernels}},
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
