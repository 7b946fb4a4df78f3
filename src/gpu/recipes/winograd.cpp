// 3x3 convolutions by Winograd's method. Each of a tile's points has a product of its own, and those are the splits of
// one linear layer over [tiles, points x channels]. A row's tile is that product's, and then the side of the output
// tile.
#include <algorithm>

#include "gpu/kernels/winograd_params.h"
#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/product.h"

namespace nybble::gpu {
namespace {

int winograd_side(const Request& request) { return request.tile[3]; }
int64_t winograd_points(const Request& request) {
  return int64_t{winograd_side(request) + 2} * (winograd_side(request) + 2);
}

WinogradParams winograd_params(const Request& request, size_t piece) {
  const ConvParams conv = conv_params(Layer(request), request.problem, piece);
  const int64_t down = divide_up(conv.window.output[kHeightAxis], winograd_side(request));
  const int64_t across = divide_up(conv.window.output[kWidthAxis], winograd_side(request));
  return {conv, to_int(request.problem.outputs[0].shape[0] * down * across), to_int(down), to_int(across),
          to_int(divide_up(conv.channels, kQuad))};
}

Problem problem_of_points(const Request& request) {
  const WinogradParams params = winograd_params(request, 0);
  const int64_t depth = winograd_points(request) * params.fours * kQuad;
  const int64_t outputs = params.conv.layer.outputs;
  return {.op = Conv{},
          .inputs = {{true, DType::float32, {params.tiles, depth}, params.tiles * depth}},
          .outputs = {{true, DType::float32, {params.tiles, outputs}, params.tiles * outputs}},
          .weights = WeightFormat{{outputs, 1, depth}}};
}

Request request_of_points(const Request& request, const Problem& points) {
  return {points, request.target, request.tile, request.group_size};
}

int64_t transformed_bytes(const Problem& points) { return WeightLayout(points.weights.value(), 1).bytes(); }

bool supports_winograd(const Request& request) {
  constexpr int64_t kFewestChannels = 8;
  const Conv& op = std::get<Conv>(request.problem.op);
  const Shape ones = {1, 1};
  if (op.groups != 1 || op.window.kernel != Shape{3, 3} || op.window.strides != ones || op.window.dilations != ones ||
      request.problem.inputs[Conv::kX].shape.back() < kFewestChannels || request.target.memory == MemoryMode::low)
    return false;
  // One huge or infinite input spoils a whole tile.
  if (request.target.precision == Precision::high) return false;
  const Problem points = problem_of_points(request);
  return transformed_bytes(points) <= request.device().largest_buffer &&
         supports_product(request_of_points(request, points));
}

double winograd_cost(const Request& request) {
  const Layer layer(request);
  const WinogradParams params = winograd_params(request, 0);
  const Problem points = problem_of_points(request);
  const auto count = static_cast<double>(winograd_points(request));
  const auto transform = [&](int64_t items, double work_per_point) {
    const auto all = static_cast<double>(items);
    return time_for({all, count * work_per_point, 3 * count, 0, all * count * 16}, request.device());
  };
  const WeightFormat& format = layer.layout().format;
  const double deriving =
      transform(layer.layout().quads * params.fours * kQuad, 4 + decoding_work(format, request.device(), 1) / 2);
  return product_cost(request_of_points(request, points), winograd_points(request)) +
         transform(int64_t{params.tiles} * params.fours, 8) + transform(params.tiles * layer.layout().quads, 10) +
         (request.target.keeps_derived(format) ? 0 : deriving);
}

Recipe make_winograd(const Request& request) {
  const Layer layer(request);
  const Problem points = problem_of_points(request);
  const WinogradParams first = winograd_params(request, 0);
  const int group = std::min(request.group_size, 64);
  const auto source = [&](std::string kernel, Constants constants) {
    constants["TILE"] = std::to_string(winograd_side(request));
    return Source{std::move(kernel), group, std::move(constants)};
  };

  Recipe recipe = {.derived = {fmt::format("winograd{}", winograd_side(request)), transformed_bytes(points)}};
  const int64_t alignment = request.device().alignment;
  const Place inputs = recipe.add_scratch(points.inputs[0].size * 4, alignment);
  const Place sums = recipe.add_scratch(winograd_points(request) * first.tiles * layer.layout().quads * 16, alignment);
  recipe.dispatches.push_back({source("winograd_inputs", {{"X", layer.input_storage()},
                                                          {"RAGGED_INPUT", flag(first.conv.channels % kQuad != 0)}}),
                               divide_up(int64_t{first.tiles} * first.fours, group),
                               {layer.input(), inputs},
                               words_of(first)});

  const Splits splits = {winograd_points(request), first.fours * kQuad};
  Dispatch product = product_dispatches(request_of_points(request, points), splits, sums).at(0);
  product.buffers = {inputs, {Place::Kind::derived}, sums};
  recipe.dispatches.push_back(product);

  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    const WinogradParams params = winograd_params(request, piece);
    const int64_t quads = params.conv.layer.quads;
    recipe.derived.dispatches.push_back({source("winograd_weights", layer.weight_constants()),
                                         divide_up(round_up(quads, kPanelRows / kQuad) * params.fours * kQuad, group),
                                         {layer.weights(piece), {Place::Kind::derived}},
                                         words_of(params)});
    std::vector<Place> buffers = layer.buffers(piece);
    buffers.front() = sums;
    recipe.dispatches.push_back({source("winograd_outputs", layer.epilogue_constants()),
                                 divide_up(params.tiles * quads, group), buffers, words_of(params)});
  }
  return recipe;
}

constexpr Kernel winograd_row(std::string_view name, Tile tile, int group) {
  return {name, supports_winograd, winograd_cost, make_winograd, tile, group, kActivationImages};
}

constexpr auto kWinogradKernels = std::to_array<Kernel>({
    winograd_row("winograd2.direct.3x16", {3, 4, kLinearDirect, 2}, 16),
    winograd_row("winograd2.direct.4x8", {4, 2, kLinearDirect, 2}, 64),
    winograd_row("winograd2.gemm.64x64", {4, 2, kProductTiles, 2}, 128),
    winograd_row("winograd4.direct.3x16", {3, 4, kLinearDirect, 4}, 16),
    winograd_row("winograd4.direct.4x8", {4, 2, kLinearDirect, 4}, 64),
    winograd_row("winograd4.gemm.64x64", {4, 2, kProductTiles, 4}, 128),
});

}  // namespace

std::span<const Kernel> winograd_kernels() { return kWinogradKernels; }

}  // namespace nybble::gpu
