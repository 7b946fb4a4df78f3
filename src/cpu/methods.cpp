#include "cpu/methods.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "cpu/kernels/kernels.h"

namespace nybble::cpu {
namespace {

bool always(const Problem& /*problem*/, const Target& /*target*/) { return true; }
double no_cost(const Problem& /*problem*/, const Target& /*target*/) { return 0; }

bool is_linear(const Problem& problem, const Target& /*target*/) {
  return element_count(std::get<Conv>(problem.op).window.kernel) == 1 && std::get<Conv>(problem.op).groups == 1;
}

bool is_one_row(const Problem& problem, const Target& target) {
  return is_linear(problem, target) && output_rows(problem) == 1;
}

template <class... Records>
bool is_any(const Step& step, const Target& /*target*/) {
  return (std::holds_alternative<Records>(step.op) || ...);
}

template <class Record>
bool is_float32(const Step& step, const Target& /*target*/) {
  return std::holds_alternative<Record>(step.op) && step.reads[0].type.dtype == DType::float32;
}

template <class Record>
bool is_float32_or_narrower(const Step& step, const Target& /*target*/) {
  return std::holds_alternative<Record>(step.op) && step.reads[0].type.dtype != DType::float64;
}

// Streaming kernels read weights from memory straight into registers. Tiled ones work through the depth in slabs that
// stay in the cache, unpacked, for many rows.
constexpr auto kFloatKernels = std::to_array<Kernel>({
    {"linear.one_row", is_one_row, float_conv::streaming_cost, float_conv::bind_streaming},
    {"linear.few_rows", is_linear, float_conv::streaming_cost, float_conv::bind_streaming},
    {"linear.many_rows", is_linear, float_conv::tiled_cost, float_conv::bind_tiled},
    {"conv.few_pixels", always, float_conv::streaming_cost, float_conv::bind_streaming},
    {"conv.general", always, float_conv::tiled_cost, float_conv::bind_tiled},
});

constexpr auto kBfloatKernels = std::to_array<Kernel>({
    {"linear.few_rows", is_linear, float_conv::streaming_cost, bfloat_conv::bind_streaming},
    {"linear.many_rows", is_linear, float_conv::tiled_cost, bfloat_conv::bind_tiled},
    {"conv.few_pixels", always, float_conv::streaming_cost, bfloat_conv::bind_streaming},
    {"conv.general", always, float_conv::tiled_cost, bfloat_conv::bind_tiled},
});

constexpr auto kInt8Kernels = std::to_array<Kernel>({
    {"linear.one_row", is_one_row, int8_conv::streaming_cost, int8_conv::bind_streaming},
    {"linear.few_rows", is_linear, int8_conv::streaming_cost, int8_conv::bind_streaming},
    {"linear.many_rows", is_linear, int8_conv::tiled_cost, int8_conv::bind_tiled},
    {"conv.few_pixels", always, int8_conv::streaming_cost, int8_conv::bind_streaming},
    {"conv.general", always, int8_conv::tiled_cost, int8_conv::bind_tiled},
});

constexpr auto kDecodedKernels = std::to_array<Kernel>({
    {"linear.few_rows", is_linear, int8_conv::streaming_cost, bind_decoding_linear},
    {"linear.many_rows", is_linear, int8_conv::tiled_cost, float_conv::bind_tiled},
    {"conv.general", always, int8_conv::tiled_cost, float_conv::bind_tiled},
});

constexpr auto kDepthwiseKernels = std::to_array<Kernel>({
    {"conv.sliding", depthwise::can_slide, no_cost, depthwise::bind_sliding},
    {"conv.general", always, no_cost, depthwise::bind_general},
});

constexpr auto kChainKernels = std::to_array<Kernel>({
    {"conv.inverted_residual", conv_chain::block_pays, no_cost, conv_chain::bind<3>},
    {"conv.with_depthwise", conv_chain::bands_pay, no_cost, conv_chain::bind<2>},
    {"conv.layer_by_layer", always, no_cost, conv_chain::bind<0>},
});

constexpr auto kMatMulKernels = std::to_array<Kernel>({
    {"matmul.few_rows", has_few_rows, no_cost, bind_matmul_in_place},
    {"matmul", always, no_cost, bind_matmul},
});

// For the methods with a single kernel, which is shown under its operation's name.
template <auto Bind>
constexpr std::array<Kernel, 1> kOnly = {{{"", always, no_cost, Bind}}};

constexpr uint32_t kResidual = 1U << Conv::kResidual;
constexpr uint32_t kFirst = 1;
constexpr uint32_t kEvery = ~0U;

constexpr auto kMethods = std::to_array<Method>({
    {"depthwise", depthwise::supports, kDepthwiseKernels, kResidual, depthwise::cost, depthwise::pack,
     depthwise::packed_bytes},
    {"small_groups", depthwise::supports_small_groups, kOnly<depthwise::bind_sliding>, kResidual, depthwise::cost,
     depthwise::pack, depthwise::packed_bytes},
    {"int8", int8_conv::supports, kInt8Kernels, kResidual, int8_conv::cost, int8_conv::pack, float_conv::packed_bytes,
     "codes", int8_conv::bind_with_depthwise},
    {"bytes", byte_conv::supports, kOnly<byte_conv::bind>, kResidual, byte_conv::cost, byte_conv::pack,
     byte_conv::packed_bytes, "", byte_conv::bind_with_depthwise, byte_conv::run_count},
    {"widened", byte_conv::supports_widened, kOnly<byte_conv::bind>, kResidual, byte_conv::cost, byte_conv::pack,
     byte_conv::packed_bytes, "", byte_conv::bind_with_depthwise, byte_conv::run_count},
    {"grid", int8_conv::supports_grid, kInt8Kernels, kResidual, int8_conv::cost, int8_conv::pack_with_sums,
     int8_conv::bytes_with_sums, "", int8_conv::bind_with_depthwise},
    {"decoded", float_conv::supports_coded, kDecodedKernels, kResidual, float_conv::cost, float_conv::pack,
     float_conv::packed_bytes, "codes", float_conv::bind_with_depthwise},
    {"float", float_conv::supports_floats, kFloatKernels, kResidual, float_conv::cost, float_conv::pack,
     float_conv::packed_bytes, "floats", float_conv::bind_with_depthwise},
    {"few_outputs", float_conv::supports_few_outputs, kOnly<float_conv::bind_few_outputs>, kResidual,
     float_conv::few_outputs_cost, float_conv::pack_rows, float_conv::bytes_of_rows},
    {"planar", planar_conv::supports, kOnly<planar_conv::bind>, kResidual, planar_conv::cost, float_conv::pack_rows,
     float_conv::bytes_of_rows},
    {"bf16", bfloat_conv::supports, kBfloatKernels, kResidual, bfloat_conv::cost, bfloat_conv::pack,
     bfloat_conv::packed_bytes, "pairs", bfloat_conv::bind_with_depthwise},
    {"winograd2", winograd::supports, kOnly<winograd::bind<2>>, kResidual, winograd::cost<2>, winograd::pack<2>,
     winograd::packed_bytes<2>},
    {"winograd4", winograd::supports, kOnly<winograd::bind<4>>, kResidual, winograd::cost<4>, winograd::pack<4>,
     winograd::packed_bytes<4>},
    {"winograd2_narrow", winograd::supports_narrow, kOnly<winograd::bind<2>>, kResidual, winograd::narrow_cost<2>,
     int8_conv::pack_any, float_conv::packed_bytes},
    {"winograd4_narrow", winograd::supports_narrow, kOnly<winograd::bind<4>>, kResidual, winograd::narrow_cost<4>,
     int8_conv::pack_any, float_conv::packed_bytes},
    {"chain", conv_chain::supports, kChainKernels},
    {"coded_lookup", lookup::supports_coded, kOnly<lookup::bind_coded>, 0, nullptr, int8_conv::pack_any,
     float_conv::packed_bytes, "codes"},
    {"bf16_lookup", lookup::supports_pairs, kOnly<lookup::bind_pairs>, 0, nullptr, bfloat_conv::pack,
     bfloat_conv::packed_bytes, "pairs"},
    {"float_lookup", lookup::supports_floats, kOnly<lookup::bind_floats>, 0, nullptr, int8_conv::pack_any,
     float_conv::packed_bytes, "floats"},
    {"lone_query", supports_lone_query, kOnly<bind_lone_query>},
    {"attention", is_float32<Attention>, kOnly<bind_attention>},
    {"cached_attention", is_any<CachedAttention>, kOnly<bind_cached_attention>},
    {"short_conv", is_any<CachedConv>, kOnly<bind_cached_conv>},
    {"recurrence", is_any<Recurrence>, kOnly<bind_recurrence>},
    {"route", is_any<Route>, kOnly<bind_route>},
    {"experts", experts::supports, kOnly<experts::bind>, 0, nullptr, experts::pack, experts::packed_bytes},
    {"matmul", is_float32<MatMul>, kMatMulKernels},
    {"plain_matmul", supports_plain_matmul, kOnly<bind_plain_matmul>},
    {"pool", supports_pool, kOnly<bind_pool>},
    {"norm", is_float32_or_narrower<Norm>, kOnly<bind_norm>, kFirst},
    {"norm_gradient", is_float32_or_narrower<NormGradient>, kOnly<bind_norm_gradient>, kFirst},
    {"softmax", is_float32<Softmax>, kOnly<bind_softmax>, kFirst},
    {"reduce", is_float32<Reduce>, kOnly<bind_reduce>},
    {"integer_reduce", supports_integer_reduce, kOnly<bind_plain_reduce>},
    {"map", supports_formula, kOnly<bind_formula>, kEvery},
    {"recode", is_any<Recode>, kOnly<bind_recode>, kEvery},
    {"translate", is_any<Translate>, kOnly<bind_translate>, kFirst},
    {"copy", is_any<Transpose, Slice, Expand>, kOnly<bind_strided_copy>},
    {"concat", is_any<Concat>, kOnly<bind_concat>},
    {"pad", is_any<Pad>, kOnly<bind_pad>},
    {"gather", is_any<Gather>, kOnly<bind_gather>},
    {"blend", supports_blend, kOnly<bind_blend>},
    {"top_indices", supports_top_indices, kOnly<bind_top_indices>},
    {"ordered", supports_ordered, kOnly<bind_ordered>},
    {"suppress", is_any<Suppress>, kOnly<bind_suppress>},
    {"reinterpret", is_any<Reinterpret>, kOnly<bind_reinterpret>},
    {"fourier", is_any<Fourier>, kOnly<bind_fourier>},
    {"random", is_any<Random>, kOnly<bind_random>},
    {"list", is_any<Iota, Sizes>, kOnly<bind_list>},
});

// The cheapest row of a table that supports `subject`; null if none does.
template <class Row, class Subject>
const Row* cheapest(std::span<const Row> table, const Subject& subject, const Target& target) {
  const Row* best = nullptr;
  double best_cost = 0;
  for (const Row& row : table) {
    if (!row.supports(subject, target)) continue;
    const double cost = row.cost != nullptr ? row.cost(subject, target) : 0;
    if (best != nullptr && cost >= best_cost) continue;
    best = &row;
    best_cost = cost;
  }
  return best;
}

}  // namespace

std::span<const Method> methods() { return kMethods; }

const Method& method_named(std::string_view name) {
  const auto found = std::ranges::find(methods(), name, &Method::name);
  NYBBLE_ASSERT(found != methods().end());
  return *found;
}

const Method* method_for(const Step& step, const Target& target) { return cheapest(methods(), step, target); }

const Kernel& likeliest_kernel(const Method& method, const Problem& problem, const Target& target) {
  const Kernel* const kernel = cheapest(method.kernels, problem, target);
  NYBBLE_ASSERT(kernel != nullptr);
  return *kernel;
}

}  // namespace nybble::cpu
