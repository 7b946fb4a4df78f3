#include "gpu/recipes/dequantised.h"

#include <algorithm>

#include "gpu/kernels/dequantise_params.h"
#include "gpu/recipes/cost.h"
#include "gpu/recipes/layer.h"

namespace nybble::gpu {
namespace {

// One size for every row that allows it, so that they share the compiled kernel.
constexpr int kDequantiseGroup = 64;

WeightLayout dequantised_layout(const Problem& problem, DType floats) {
  return {WeightFormat{problem.weights.value().shape, WeightCode::floats(floats)}, group_count(problem.op)};
}

template <class Result>
Result with_float_weights(const Request& request, DType floats, Result (*function)(const Request&)) {
  Problem problem = request.problem;
  problem.weights = dequantised_layout(problem, floats).format;
  return function({problem, request.target, request.tile, request.group_size, request.images, true});
}

Derived dequantised_copy(const Request& request, DType floats) {
  const Layer layer(request);
  const WeightLayout copy = dequantised_layout(request.problem, floats);
  Constants constants = layer.weight_constants();
  constants["Y"] = storage_of(floats);
  const int group_size = std::min(request.group_size, kDequantiseGroup);
  Derived derived = {"dequantised " + storage_of(floats), copy.bytes()};
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    const DequantiseParams params = {.layer = layer.params(piece),
                                     .padded_channels = to_int(layer.layout().padded_channels),
                                     .float_channels = to_int(copy.padded_channels),
                                     .float_depth = to_int(copy.depth)};
    const int64_t items = round_up(params.layer.quads, kPanelRows / kQuad) * (copy.depth / 4 + 1);
    derived.dispatches.push_back({Source{"dequantise", group_size, constants},
                                  divide_up(items, group_size),
                                  {layer.weights(piece), {Place::Kind::derived}},
                                  words_of(params)});
  }
  return derived;
}

}  // namespace

bool supports_dequantised(const Request& request, DType floats, bool (*supports)(const Request&)) {
  return request.problem.weights.value().is_coded() && request.target.memory != MemoryMode::low &&
         dequantised_layout(request.problem, floats).bytes() <= request.device().largest_buffer &&
         with_float_weights(request, floats, supports);
}

double dequantised_cost(const Request& request, DType floats, double (*cost)(const Request&)) {
  const double product = with_float_weights(request, floats, cost);
  if (request.target.keeps_derived(request.problem.weights.value())) return product;
  constexpr double kItemBytes = 64;
  const auto bytes = static_cast<double>(dequantised_layout(request.problem, floats).bytes());
  return product +
         time_for({.items = bytes / kItemBytes, .operations = 32, .loads = 6, .memory_bytes = bytes}, request.device());
}

Recipe make_dequantised(const Request& request, DType floats, Recipe (*make)(const Request&)) {
  Recipe recipe = with_float_weights(request, floats, make);
  NYBBLE_ASSERT(recipe.derived.bytes == 0);
  for (Dispatch& dispatch : recipe.dispatches) {
    std::ranges::replace_if(
        dispatch.buffers, [](const Place& place) { return place.kind == Place::Kind::weights; },
        Place{Place::Kind::derived});
  }
  recipe.derived = dequantised_copy(request, floats);
  return recipe;
}

}  // namespace nybble::gpu
