#include "gpu/recipes/product.h"

#include <algorithm>

#include "gpu/recipes/cost.h"

namespace nybble::gpu {
namespace {

constexpr int kQuadsOfPanel = kPanelRows / kQuad;
constexpr int kStepDepth = 16;  // Of product_tiles.cl.

struct ProductTile {
  int rows;
  int quads;
  Product kind;
  // How product_tiles.cl lays out a work-group.
  int across;
  int down;

  explicit ProductTile(const Request& request)
      : rows(request.tile[0]),
        quads(request.tile[1]),
        kind(static_cast<Product>(request.tile[2])),
        across(request.group_size >= 256 ? 16 : std::clamp(request.group_size / 4, 1, 8)),
        down(request.group_size / across) {}
};

int64_t product_local_bytes(const Request& request) {
  const ProductTile tile(request);
  if (tile.kind == kLinearRows) return int64_t{16} * request.group_size;
  if (tile.kind == kLinearWarps) return int64_t{4} * request.group_size * tile.rows;
  if (tile.kind != kProductTiles) return 0;
  return int64_t{4} * kStepDepth * (tile.down * tile.rows + 1 + tile.across * tile.quads * kQuad);
}

Constants product_constants(const Request& request, const Layer& layer, bool is_split) {
  // As many rows of x as stay in a level-2 cache while the weights stream past.
  constexpr int kBlockRows = 128;
  const ProductTile tile(request);
  const bool is_ragged = layer.layout().format.shape.channels % kQuad != 0;
  Constants constants = is_split ? layer.weight_constants() : layer.constants();
  constants["X"] = layer.input_storage();
  constants["HAS_NORM"] = "0";
  constants["SPLIT"] = flag(is_split);
  constants["ROWS"] = std::to_string(tile.rows);
  constants["QUADS"] = std::to_string(tile.quads);
  constants["RAGGED_INPUT"] = flag(is_ragged);
  if (tile.kind == kProductTiles) {
    constants["ACROSS"] = std::to_string(tile.across);
    constants["IS_LINEAR"] = flag(is_linear(request.problem));
  } else {
    constants["SCALAR_INPUTS"] = flag(request.device().is_cpu && !is_ragged && layer.input_storage() == "f32");
    constants["BLOCK_TILES"] = std::to_string(kBlockRows / tile.rows);
  }
  return constants;
}

}  // namespace

bool is_linear(const Problem& problem) {
  const Conv& op = std::get<Conv>(problem.op);
  const auto is_zero = [](const Dim& pad) { return pad.value() == 0; };
  return op.groups == 1 && element_count(op.window.kernel) == 1 && element_count(op.window.strides) == 1 &&
         std::ranges::all_of(op.window.before, is_zero) && std::ranges::all_of(op.window.after, is_zero);
}

bool supports_product(const Request& request) {
  const ProductTile tile(request);
  const Layer layer(request);
  if (layer.op().groups != 1) return false;
  // Each work-item of a tiled product loads the same four of the depth for all its turns.
  if (tile.kind == kProductTiles) return request.group_size >= 4 && tile.rows * 4 >= tile.across;
  if (!is_linear(request.problem)) return false;
  if (tile.kind == kLinearDirect) return true;
  const bool suits_rows = layer.pixels() <= tile.rows && 2 * layer.pixels() > tile.rows;
  if (tile.kind == kLinearWarps) return suits_rows && request.device().has_warps && request.group_size >= kWarpLanes;
  return suits_rows &&
         (tile.kind == kLinearRows ? request.group_size >= kQuadsOfPanel : request.device().has_subgroups);
}

int64_t product_groups(const Request& request, int64_t quads) {
  const ProductTile tile(request);
  const int64_t rows = Layer(request).pixels();
  const int64_t panels = divide_up(quads, kQuadsOfPanel);
  if (tile.kind == kProductTiles)
    return divide_up(rows, int64_t{tile.down} * tile.rows) * divide_up(quads, int64_t{tile.across} * tile.quads);
  return tile.kind == kLinearDirect
             ? groups_for(divide_up(rows, tile.rows) * panels * kQuadsOfPanel / tile.quads, request)
             : panels;
}

double product_cost(const Request& request, int64_t splits) {
  const ProductTile tile(request);
  const Layer layer(request);
  const DeviceInfo& device = request.device();
  const WeightFormat& format = layer.layout().format;
  const bool shares_depth = tile.kind != kLinearDirect && tile.kind != kProductTiles;
  const int lanes = shares_depth ? std::max(request.group_size / kQuadsOfPanel, 1) : 1;
  const auto depth =
      static_cast<double>(round_up(divide_up(layer.layout().depth, splits * lanes), shares_depth ? kChunk : 1));
  const double sums = tile.rows * tile.quads;
  const double word_share = format.is_coded() ? 0.25 : static_cast<double>(size_of(format.code.dtype)) / 4;

  Work work = {
      .items = static_cast<double>(product_groups(request, layer.layout().quads) * splits * request.group_size),
      .live_fours = tile.rows * tile.quads + tile.quads + (device.is_cpu ? 1 : tile.rows),
      .memory_bytes = static_cast<double>(layer.layout().bytes())};
  if (tile.kind == kProductTiles) {
    // Local memory is the cache by another name on these, and a barrier on a CPU spills every register.
    const bool lacks_local_memory = device.is_cpu || device.vendor == Vendor::mali;
    const double local_loads = (tile.quads + tile.rows / 4.0) * (lacks_local_memory ? 3 : 0.3);
    const double gathering = is_linear(request.problem) ? 0 : 2;
    const double share = 1.0 * tile.quads / tile.down;
    work.operations =
        depth * (sums * (device.is_cpu ? 1.5 : 1) + share * decoding_work(format, device) + gathering + 1);
    work.loads = depth * (local_loads + share * word_share + tile.rows / 4.0 / tile.across);
  } else {
    // A CPU needs eight sums to keep its multipliers busy, and one that takes part of a cache line reads it again.
    const double decoding = format.is_coded() && tile.rows > 1 ? 1 : 0;
    const double each_k = sums + tile.quads * (decoding_work(format, device, kChunk) + decoding);
    // A warp that shares one quad takes a little of many cache lines.
    const int scattering = tile.kind == kLinearSubgroups && device.has_warps ? 4 : 1;
    const double weight_loads = (device.is_cpu ? std::max(tile.quads, 3) : tile.quads * scattering) * word_share;
    work.operations = depth * (device.is_cpu ? std::max(each_k, 8.0) : each_k);
    work.loads = depth * (weight_loads + tile.rows * (device.is_cpu ? 1 : 0.25));
  }
  const double joining = tile.kind == kLinearRows ? 10 + lanes : tile.kind == kLinearSubgroups ? 12 : 6;
  work.operations += sums * (10 + (shares_depth ? joining : 0));
  return time_for(work, device);
}

ProductParams product_params(const Request& request, size_t piece, const Splits& splits) {
  const Layer layer(request);
  return {conv_params(layer, request.problem, piece), to_int(layer.pixels()), to_int(layer.layout().depth),
          to_int(splits.count), to_int(splits.depth)};
}

std::vector<Place> product_buffers(const Layer& layer, size_t piece, const std::optional<Place>& partials) {
  return partials ? std::vector{layer.input(), layer.weights(piece), *partials} : layer.buffers(piece);
}

std::vector<Dispatch> product_dispatches(const Request& request, const Splits& splits,
                                         const std::optional<Place>& partials) {
  constexpr std::string_view kFiles[] = {"linear_direct", "linear_rows", "linear_subgroups", "linear_warps",
                                         "product_tiles"};
  const Layer layer(request);
  const Source source = {std::string(kFiles[ProductTile(request).kind]), request.group_size,
                         product_constants(request, layer, partials.has_value())};
  std::vector<Dispatch> dispatches;
  dispatches.reserve(layer.pieces().size());
  for (size_t piece = 0; piece < layer.pieces().size(); ++piece) {
    dispatches.push_back({source, product_groups(request, layer.pieces()[piece].quads) * splits.count,
                          product_buffers(layer, piece, partials), words_of(product_params(request, piece, splits)),
                          product_local_bytes(request)});
  }
  return dispatches;
}

}  // namespace nybble::gpu
