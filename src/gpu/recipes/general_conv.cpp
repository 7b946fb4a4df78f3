// A row's tile is its quads, and its height and width in pixels. Its name counts channels.
#include <algorithm>

#include "gpu/recipes/cost.h"
#include "gpu/recipes/dequantised.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/product.h"

namespace nybble::gpu {
namespace {

bool supports_general_conv(const Request& request) {
  const Layer layer(request);
  return !layer.layout().is_depthwise && !is_linear(request.problem) &&
         (layer.op().groups == 1 || layer.layout().group_quads % request.tile[0] == 0);
}

int64_t general_conv_items(const Request& request, const ConvParams& params, int64_t quads) {
  constexpr int64_t kQuadsInPanel = kPanelRows / kQuad;
  const Tile& tile = request.tile;
  return divide_up(params.rows, tile[1]) * divide_up(params.window.output[kWidthAxis], tile[2]) *
         divide_up(quads, kQuadsInPanel) * divide_up(std::min(quads, kQuadsInPanel), tile[0]);
}

double general_conv_cost(const Request& request) {
  const Layer layer(request);
  const WeightFormat& format = layer.layout().format;
  const int quads = request.tile[0];
  const int pixels = request.tile[1] * request.tile[2];
  const auto taps = static_cast<double>(format.shape.taps);
  const auto depth = static_cast<double>(format.shape.depth());
  const double input_loads = format.shape.channels % kQuad == 0 ? depth / kQuad : depth;
  // A CPU spreads each input across a register, and needs eight sums to keep its multipliers busy.
  const double each_k = request.device().is_cpu ? std::max(quads * pixels, 8) + pixels / 2.0 : quads * pixels;
  const int64_t items = general_conv_items(request, conv_params(layer, request.problem, 0), layer.layout().quads);
  const double decoding = quads * decoding_work(format, request.device());
  return time_for({.items = static_cast<double>(items),
                   .operations = depth * (each_k + decoding) + (2 * taps + 12 * quads) * pixels,
                   .loads = depth * quads + input_loads * pixels,
                   .live_fours = quads * pixels + quads + pixels,
                   .memory_bytes = static_cast<double>(layer.layout().bytes())},
                  request.device());
}

Recipe make_general_conv(const Request& request) {
  const Layer layer(request);
  const int64_t channels = layer.layout().format.shape.channels;
  Constants constants = layer.constants();
  constants["TILE_QUADS"] = std::to_string(request.tile[0]);
  constants["TILE_HEIGHT"] = std::to_string(request.tile[1]);
  constants["TILE_WIDTH"] = std::to_string(request.tile[2]);
  constants["RAGGED_INPUT"] = flag(channels % kQuad != 0);
  constants["LANES"] = std::to_string(channels == 0 ? kQuad : std::min(channels, kQuad));
  Recipe recipe;
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    const ConvParams params = conv_params(layer, request.problem, piece);
    recipe.dispatches.push_back({Source{"conv_general", request.group_size, constants},
                                 groups_for(general_conv_items(request, params, params.layer.quads), request),
                                 layer.buffers(piece), words_of(params)});
  }
  return recipe;
}

constexpr Kernel general_conv_row(std::string_view name, Tile tile) {
  return {name, supports_general_conv, general_conv_cost, make_general_conv, tile, 64, kBothImages};
}

constexpr auto kGeneralConvKernels = std::to_array<Kernel>({
    general_conv_row("conv.general.4x1x1", {1, 1, 1}),
    general_conv_row("conv.general.4x1x4", {1, 1, 4}),
    general_conv_row("conv.general.4x2x4", {1, 2, 4}),
    general_conv_row("conv.general.8x1x4", {2, 1, 4}),
    general_conv_row("conv.general.8x2x2", {2, 2, 2}),
    general_conv_row("conv.general.8x2x4", {2, 2, 4}),
    general_conv_row("conv.general.16x2x1", {4, 2, 1}),
    general_conv_row("conv.general.16x1x4", {4, 1, 4}),
    dequantised<supports_general_conv, general_conv_cost, make_general_conv>("conv.general.8x1x4.dequantised",
                                                                             {2, 1, 4}, 64, kActivationImages),
    dequantised<supports_general_conv, general_conv_cost, make_general_conv>("conv.general.16x1x4.dequantised",
                                                                             {4, 1, 4}, 64, kActivationImages),
});

}  // namespace

std::span<const Kernel> general_conv_kernels() { return kGeneralConvKernels; }

}  // namespace nybble::gpu
