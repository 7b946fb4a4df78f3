// A row's tile is its height and width in pixels.
#include <algorithm>

#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/window.h"

namespace nybble::gpu {
namespace {

// The work of the index arithmetic and the epilogue.
constexpr double kDepthwiseItemWork = 60;
constexpr double kDepthwisePixelWork = 12;

bool gathers_inputs(const Problem& problem) {
  const int64_t channels = problem.inputs[Conv::kX].shape.back();
  return channels % kQuad != 0 || channels != problem.outputs[0].shape.back();
}

bool supports_depthwise(const Request& request) {
  return Layer(request).layout().is_depthwise &&
         (!gathers_inputs(request.problem) || (request.images & kActivationImages) == 0);
}

bool supports_sliding(const Request& request) {
  if (!supports_depthwise(request) || gathers_inputs(request.problem)) return false;
  const Window& window = std::get<Conv>(request.problem.op).window;
  // A tile of several rows keeps all its weights in registers.
  const int64_t most_taps = request.tile[0] > 1 ? 3 : 7;
  return window.rank() <= 2 && std::ranges::all_of(window.kernel, [&](int64_t taps) { return taps <= most_taps; }) &&
         std::ranges::all_of(window.strides, [](int64_t stride) { return stride <= 2; }) &&
         std::ranges::all_of(window.dilations, [](int64_t dilation) { return dilation == 1; });
}

int64_t depthwise_tiles(const Request& request, const ConvParams& params) {
  const int height = std::max(params.window.output[kHeightAxis], 1);
  return params.rows / height * divide_up(height, request.tile[0]) *
         divide_up(params.window.output[kWidthAxis], request.tile[1]);
}

// `inputs` are the quads that a work-item loads from x.
double depthwise_cost(const Request& request, double inputs, double work_per_input, int live_quads) {
  const Layer layer(request);
  const WeightFormat& format = layer.layout().format;
  const auto taps = static_cast<double>(format.shape.taps);
  const int pixels = request.tile[0] * request.tile[1];
  const double arithmetic = kDepthwiseItemWork + pixels * (taps + kDepthwisePixelWork) + inputs * work_per_input +
                            taps * decoding_work(format, request.device());
  const int64_t items = depthwise_tiles(request, conv_params(layer, request.problem, 0)) * layer.layout().quads;
  return time_for({static_cast<double>(items), arithmetic, inputs + taps, pixels + live_quads}, request.device());
}

double general_depthwise_cost(const Request& request) {
  return depthwise_cost(request, static_cast<double>(request.problem.weights.value().shape.taps * request.tile[1]), 3,
                        2);
}

double sliding_cost(const Request& request) {
  const WindowParams window = window_params(std::get<Conv>(request.problem.op).window, request.problem);
  const int height = (request.tile[0] - 1) * window.strides[kHeightAxis] + window.taps[kHeightAxis];
  const int width = (request.tile[1] - 1) * window.strides[kWidthAxis] + window.taps[kWidthAxis];
  return depthwise_cost(request, height * width, 1, width + (request.tile[0] - 1) * window.taps[kWidthAxis] + 1);
}

Recipe make_depthwise(const Request& request, const std::string& kernel, Constants constants) {
  const Layer layer(request);
  constants.merge(layer.constants());
  constants["TILE_WIDTH"] = std::to_string(request.tile[1]);
  Recipe recipe;
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    const ConvParams params = conv_params(layer, request.problem, piece);
    recipe.dispatches.push_back({Source{kernel, request.group_size, constants},
                                 groups_for(depthwise_tiles(request, params) * params.layer.quads, request),
                                 layer.buffers(piece), words_of(params)});
  }
  return recipe;
}

Recipe make_general_depthwise(const Request& request) {
  return make_depthwise(request, "depthwise_general", {{"GATHERS", flag(gathers_inputs(request.problem))}});
}

Recipe make_sliding(const Request& request) {
  const WindowParams window = window_params(std::get<Conv>(request.problem.op).window, request.problem);
  return make_depthwise(request, "depthwise_sliding",
                        {{"TILE_HEIGHT", std::to_string(request.tile[0])},
                         {"TAPS_DOWN", std::to_string(window.taps[kHeightAxis])},
                         {"TAPS_ACROSS", std::to_string(window.taps[kWidthAxis])},
                         {"STRIDE_DOWN", std::to_string(window.strides[kHeightAxis])},
                         {"STRIDE_ACROSS", std::to_string(window.strides[kWidthAxis])}});
}

constexpr Kernel general_depthwise_row(std::string_view name, int width) {
  return {name, supports_depthwise, general_depthwise_cost, make_general_depthwise, {1, width}, 64, kBothImages};
}

constexpr Kernel sliding_row(std::string_view name, int height, int width) {
  return {name, supports_sliding, sliding_cost, make_sliding, {height, width}, 64, kBothImages};
}

constexpr auto kDepthwiseKernels = std::to_array<Kernel>({
    general_depthwise_row("depthwise.general.1x1", 1),
    general_depthwise_row("depthwise.general.1x4", 4),
    sliding_row("depthwise.sliding.1x4", 1, 4),
    sliding_row("depthwise.sliding.2x2", 2, 2),
    sliding_row("depthwise.sliding.2x4", 2, 4),
});

}  // namespace

std::span<const Kernel> depthwise_kernels() { return kDepthwiseKernels; }

}  // namespace nybble::gpu
