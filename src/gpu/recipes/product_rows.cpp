#include "gpu/recipes/product_rows.h"

#include <algorithm>

#include "gpu/recipes/cost.h"

namespace nybble::gpu {
namespace {

// A deep, narrow product has too few work-groups to fill a device, until its depth is split.
Splits splits_for(const ProductKernel& kernel, const Request& request) {
  constexpr int64_t kMostSplits = 16;
  constexpr int64_t kGroupsPerUnit = 4;
  const WeightLayout layout = Layer(request).layout();
  const int64_t resident = kernel.resident_groups != nullptr ? kernel.resident_groups(request) : kGroupsPerUnit;
  const int64_t wanted = resident * request.device().compute_units / kernel.groups(request, layout.quads);
  const int64_t depth = round_up(divide_up(layout.depth, std::clamp<int64_t>(wanted, 2, kMostSplits)), 2 * kChunk);
  return {divide_up(layout.depth, std::max<int64_t>(depth, 1)), depth};
}

int64_t finishing_items(const Layer& layer) { return layer.pixels() * layer.layout().quads; }

}  // namespace

Recipe make_whole(const ProductKernel& kernel, const Request& request) {
  Recipe recipe;
  kernel.add_to(recipe, request, {1, Layer(request).layout().depth}, std::nullopt);
  return recipe;
}

bool supports_split(const ProductKernel& kernel, const Request& request) {
  return kernel.supports(request) && splits_for(kernel, request).count > 1;
}

double split_cost(const ProductKernel& kernel, const Request& request) {
  const int64_t count = splits_for(kernel, request).count;
  const auto splits = static_cast<double>(count);
  const auto items = static_cast<double>(finishing_items(Layer(request)));
  if (request.device().capability > 0)
    return kernel.cost(request, count) + time_for_pass(items * splits * 32, request.device());
  return kernel.cost(request, count) +
         time_for({items, splits + 10, 2 * splits, 0, items * splits * 16}, request.device());
}

Recipe make_split(const ProductKernel& kernel, const Request& request) {
  const Layer layer(request);
  const Splits splits = splits_for(kernel, request);
  Recipe recipe;
  const Place partials = recipe.add_scratch(splits.count * finishing_items(layer) * 16, request.device().alignment);
  kernel.add_to(recipe, request, splits, partials);
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    std::vector<Place> buffers = layer.buffers(piece);
    buffers.front() = partials;
    recipe.dispatches.push_back({Source{"product_finish", request.group_size, layer.epilogue_constants()},
                                 groups_for(layer.pixels() * layer.pieces()[piece].quads, request), buffers,
                                 words_of(product_params(request, piece, splits))});
  }
  return recipe;
}

}  // namespace nybble::gpu
