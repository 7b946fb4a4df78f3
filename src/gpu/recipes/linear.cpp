// The rows for products of matrices. Their names count rows and output channels.
#include <algorithm>

#include "gpu/recipes/cost.h"
#include "gpu/recipes/dequantised.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/product.h"

namespace nybble::gpu {
namespace {

double whole_cost(const Request& request) { return product_cost(request, 1); }

Recipe make_whole(const Request& request) {
  return {product_dispatches(request, {1, Layer(request).layout().depth}, std::nullopt)};
}

// A deep, narrow product has too few work-groups to fill a device, until its depth is split.
Splits splits_for(const Request& request) {
  constexpr int64_t kMostSplits = 16;
  constexpr int64_t kGroupsPerUnit = 4;
  const WeightLayout layout = Layer(request).layout();
  const int64_t wanted = kGroupsPerUnit * request.device().compute_units / product_groups(request, layout.quads);
  const int64_t depth = round_up(divide_up(layout.depth, std::clamp<int64_t>(wanted, 2, kMostSplits)), 2 * kChunk);
  return {divide_up(layout.depth, std::max<int64_t>(depth, 1)), depth};
}

bool supports_split(const Request& request) { return supports_product(request) && splits_for(request).count > 1; }

int64_t finishing_items(const Layer& layer) { return layer.pixels() * layer.layout().quads; }

double split_cost(const Request& request) {
  const auto splits = static_cast<double>(splits_for(request).count);
  const auto items = static_cast<double>(finishing_items(Layer(request)));
  return product_cost(request, splits_for(request).count) +
         time_for({items, splits + 10, 2 * splits, 0, items * splits * 16}, request.device());
}

Recipe make_split(const Request& request) {
  const Layer layer(request);
  const Splits splits = splits_for(request);
  Recipe recipe;
  const Place partials = recipe.add_scratch(splits.count * finishing_items(layer) * 16, request.device().alignment);
  recipe.dispatches = product_dispatches(request, splits, partials);
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    std::vector<Place> buffers = layer.buffers(piece);
    buffers.front() = partials;
    recipe.dispatches.push_back({Source{"product_finish", request.group_size, layer.epilogue_constants()},
                                 groups_for(layer.pixels() * layer.pieces()[piece].quads, request), buffers,
                                 words_of(product_params(request, piece, splits))});
  }
  return recipe;
}

constexpr Kernel whole_row(std::string_view name, Tile tile, int group) {
  return {name, supports_product, whole_cost, make_whole, tile, group, kBothImages};
}

constexpr Kernel split_row(std::string_view name, Tile tile, int group) {
  return {name, supports_split, split_cost, make_split, tile, group, kBothImages};
}

constexpr Kernel dequantised_row(std::string_view name, Tile tile, int group) {
  return dequantised<supports_product, whole_cost, make_whole>(name, tile, group, kActivationImages);
}

constexpr auto kProductKernels = std::to_array<Kernel>({
    whole_row("linear.one_row", {1, 1, kLinearRows}, 128),
    whole_row("linear.one_row.subgroups", {1, 1, kLinearSubgroups}, 256),
    split_row("linear.one_row.split", {1, 1, kLinearRows}, 64),
    whole_row("linear.few_rows.2", {2, 1, kLinearRows}, 128),
    whole_row("linear.few_rows.4", {4, 1, kLinearRows}, 128),
    whole_row("linear.few_rows.4.subgroups", {4, 1, kLinearSubgroups}, 256),
    whole_row("linear.few_rows.8", {8, 1, kLinearRows}, 64),
    whole_row("linear.few_rows.16", {16, 1, kLinearRows}, 64),
    whole_row("linear.direct.1x16", {1, 4, kLinearDirect}, 8),
    whole_row("linear.direct.3x16", {3, 4, kLinearDirect}, 16),
    whole_row("linear.direct.6x16", {6, 4, kLinearDirect}, 16),
    whole_row("linear.direct.4x4", {4, 1, kLinearDirect}, 64),
    whole_row("linear.direct.4x8", {4, 2, kLinearDirect}, 64),
    whole_row("linear.direct.12x8", {12, 2, kLinearDirect}, 16),
    split_row("linear.direct.4x4.split", {4, 1, kLinearDirect}, 64),
    dequantised_row("linear.direct.3x16.dequantised", {3, 4, kLinearDirect}, 16),
    dequantised_row("linear.direct.6x16.dequantised", {6, 4, kLinearDirect}, 16),
    dequantised_row("linear.direct.4x8.dequantised", {4, 2, kLinearDirect}, 64),
    whole_row("gemm.32x32", {4, 1, kProductTiles}, 64),
    whole_row("gemm.64x64", {4, 2, kProductTiles}, 128),
    whole_row("gemm.128x32", {8, 1, kProductTiles}, 128),
    whole_row("gemm.128x128", {8, 2, kProductTiles}, 256),
    split_row("gemm.32x32.split", {4, 1, kProductTiles}, 64),
    dequantised_row("gemm.128x128.dequantised", {8, 2, kProductTiles}, 256),
});

}  // namespace

std::span<const Kernel> product_kernels() { return kProductKernels; }

}  // namespace nybble::gpu
