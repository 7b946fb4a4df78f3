// Linear layers on up to four rows by kernels/few_rows.cl, alone or joined.
#include <bit>

#include "gpu/kernels/few_rows_params.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/joined.h"
#include "gpu/recipes/matrix_operands.h"
#include "gpu/recipes/panels.h"

namespace nybble::gpu {
namespace {

static_assert(kMostJoinedLayers == MOST_JOINED_LAYERS);
constexpr int kMostPanelRows = 4;
constexpr int kLargestPanelGroup = 512;

struct PanelShape {
  bool uses_mma;
  int rows;
  int group_size;
};

bool takes_mma_panels(const Request& request, int rows) {
  const Layer layer(request);
  return is_linear(request.problem) && MmaPanel(layer.layout(), rows).is_possible(request.target) &&
         narrow_operand(request) == DType::float16;
}

// The other layers must be in one piece.
Dispatch few_rows_dispatch(const Join& join, const Target& target, const PanelShape& shape, size_t piece) {
  const int teams = join.is_gated ? 2 : 1;
  const int sharers = shape.group_size / teams / (shape.uses_mma ? kWarpLanes : 8);
  const Operand& x = join.norm != nullptr ? join.norm->inputs[Norm::kX] : join.layers[0]->inputs[Conv::kX];
  Dispatch dispatch = {.source = {.name = "few_rows",
                                  .group_size = shape.group_size,
                                  .part_file = shape.uses_mma ? "mma_panel.cl" : "linear_panel.cl"},
                       .buffers = {join.norm != nullptr ? join.of_norm(Norm::kX) : Place::input(Conv::kX),
                                   join.norm != nullptr ? join.of_norm(Norm::kScale) : Place(), Place()},
                       .local_bytes = int64_t{teams} * sharers * shape.rows * (8 * 16 + 16)};
  Constants& constants = dispatch.source.constants;
  constants = shape.uses_mma ? MmaPanel::kernel_constants(shape.group_size, target.device)
                             : Constants{{"QUADS", "1"}, {"SPLIT", "0"}, {"SCALAR_INPUTS", "0"}, {"RAGGED_INPUT", "0"}};
  constants.merge(Constants{{"X", storage_of(x.dtype)},
                            {"ROWS", std::to_string(shape.rows)},
                            {"SHARERS", std::to_string(sharers)},
                            {"PARTS", std::to_string(join.layers.size())},
                            {"IS_GATED", flag(join.is_gated)},
                            {"HAS_NORM", flag(join.norm != nullptr)},
                            {"RAGGED", "0"}});

  FewRowsParams params = {.epsilon = join.norm != nullptr ? std::get<Norm>(join.norm->op).epsilon : 0};
  for (size_t index = 0; index < join.layers.size(); ++index) {
    const Request request = {*join.layers[index], target};
    const Layer layer(request);
    Constants& own = dispatch.source.parts.emplace_back(layer.epilogue_constants());
    if (own.extract("RAGGED").mapped() == "1") constants["RAGGED"] = "1";
    if (shape.uses_mma) own.merge(MmaPanel(layer.layout(), shape.rows).format_constants());

    std::vector<Place> buffers = layer.buffers(piece);
    if (buffers.back().kind == Place::Kind::fault) dispatch.buffers[2] = buffers.back();
    for (Place place : std::span(buffers).subspan(1, buffers.size() - 2)) {
      place.steps_back = join.steps_back(index);
      dispatch.buffers.push_back(place);
    }
    params.products[index] = product_params(request, piece, {1, layer.layout().depth});
    if (!join.is_gated || index == 0) dispatch.groups += divide_up(layer.pieces()[piece].quads * kQuad, kPanelRows);
  }
  if (join.is_gated) params.products[1].conv.layer.has_gate = 0;
  dispatch.params = words_of(params);
  return dispatch;
}

Recipe few_rows_recipe(const Join& join, const Target& target, const PanelShape& shape) {
  Recipe recipe = {.rounding = shape.uses_mma ? 0x1p-11 : 0};
  const Request first = {*join.layers[0], target};
  for (size_t piece = 0; piece < Layer(first).pieces().size(); ++piece)
    recipe.dispatches.push_back(few_rows_dispatch(join, target, shape, piece));
  return recipe;
}

bool supports_mma_rows(const Request& request) {
  const int64_t rows = Layer(request).pixels();
  return rows <= request.tile[0] && 2 * rows > request.tile[0] && request.group_size >= kWarpLanes &&
         request.group_size <= kLargestPanelGroup && takes_mma_panels(request, request.tile[0]);
}

int best_mma_rows_group(const Request& request) {
  const Layer layer(request);
  return MmaPanel(layer.layout(), request.tile[0]).team_size(layer.layout().panels(), request.device());
}

Recipe make_mma_rows(const Request& request) {
  return few_rows_recipe({.layers = {&request.problem}}, request.target, {true, request.tile[0], request.group_size});
}

// It has no cost, since no other kernel comes near it on these rows.
constexpr Kernel mma_rows(std::string_view name, int rows) {
  return {name, supports_mma_rows, no_cost, make_mma_rows, {rows}, kWarpLanes, kNoImages, best_mma_rows_group};
}

constexpr auto kFewRowsKernels =
    std::to_array<Kernel>({mma_rows("mma.rows.1", 1), mma_rows("mma.rows.2", 2), mma_rows("mma.rows.4", 4)});

}  // namespace

std::span<const Kernel> few_rows_kernels() { return kFewRowsKernels; }

std::optional<JoinedRecipe> join_few_rows(const Join& join, const Target& target) {
  constexpr int kPortableGroup = 256;
  const DeviceInfo& device = target.device;
  const Request first = {*join.layers[0], target};
  const Layer first_layer(first);
  // A CPU gains nothing from fewer launches, and Adreno reads its weights as images.
  if (first_layer.pixels() > kMostPanelRows || device.is_cpu || device.vendor == Vendor::adreno) return std::nullopt;
  const auto rows = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(first_layer.pixels())));
  bool uses_mma = true;
  int64_t panels = 0;
  for (const Problem* problem : join.layers) {
    const Request request = {*problem, target};
    const Layer layer(request);
    if (layer.pieces().size() > 1 || layer.layout().format.shape.channels % kQuad != 0) return std::nullopt;
    uses_mma = uses_mma && takes_mma_panels(request, rows);
    panels += layer.layout().panels();
  }
  if (!uses_mma && rows > 1) return std::nullopt;

  const int teams = join.is_gated ? 2 : 1;
  const int wanted = uses_mma ? teams * MmaPanel(first_layer.layout(), rows).team_size(panels, device) : kPortableGroup;
  const auto largest = static_cast<int>(std::bit_floor(static_cast<unsigned>(device.largest_group)));
  const int group_size = std::min({wanted, largest, kLargestPanelGroup});
  if (group_size < teams * kWarpLanes) return std::nullopt;
  return JoinedRecipe{uses_mma ? "mma.rows.joined" : "linear.one_row.joined",
                      few_rows_recipe(join, target, {uses_mma, rows, group_size})};
}

}  // namespace nybble::gpu
