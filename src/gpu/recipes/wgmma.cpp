// The rows for Hopper's warpgroups. Their names count rows and output channels, and a request's tile is the rows.
#include <algorithm>
#include <bit>

#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/matrix_operands.h"
#include "gpu/recipes/product_rows.h"

namespace nybble::gpu {
namespace {

constexpr int kWarpgroup = 4 * kWarpLanes;
constexpr int64_t kStageDepth = 2 * kChunk;

// Each stage must find its levels at the same places.
bool has_regular_levels(const WeightLayout& layout) {
  const bool fits_stages = layout.span % kStageDepth == 0 || layout.span == kChunk || layout.span == kChunk / 2;
  return fits_stages && std::has_single_bit(static_cast<uint64_t>(layout.format.scale.groups_per_block));
}

bool supports_wgmma(const Request& request) {
  const DeviceInfo& device = request.device();
  if (device.capability != kHopper || !device.has_warps || !narrow_operand(request)) return false;
  if (request.group_size != request.tile[1] / kPanelRows * kWarpLanes) return false;
  const Layer layer(request);
  return is_matrix_product(layer) && has_regular_levels(layer.layout()) &&
         (is_linear(request.problem) || layer.layout().padded_channels % 8 == 0);
}

int64_t wgmma_groups(const Request& request, int64_t quads) {
  return divide_up(Layer(request).pixels(), request.tile[0]) * divide_up(quads * kQuad, request.tile[1]);
}

// As the registers allow.
int64_t resident_wgmma_groups(const Request& request) {
  const int warpgroups = request.tile[0] > 64 ? 2 : request.tile[0] > 32 ? 3 : 4;
  return std::max(warpgroups * kWarpgroup / request.group_size, 1);
}

// At most.
int64_t wgmma_stage_bytes(const Request& request, const WeightLayout& layout) {
  const WeightFormat& format = layout.format;
  const int64_t spans = layout.span == 0 ? 1 : divide_up(kStageDepth, layout.span);
  const int64_t level_words = format.scale.has_two_levels()
                                  ? divide_up(spans, format.scale.groups_per_block) + divide_up(spans, 2)
                                  : spans * (format.float_type() == DType::float32 ? 2 : 1);
  const int64_t words = format.is_coded() ? int64_t{2} * format.code.bits + level_words : kStageDepth / 2;
  return request.tile[0] * kStageDepth * 2 + request.tile[1] * words * 4 + 16;
}

double wgmma_cost(const Request& request, int64_t splits) {
  const WeightLayout layout = Layer(request).layout();
  const TensorWork work = {.groups = wgmma_groups(request, layout.quads) * splits,
                           .resident_groups = resident_wgmma_groups(request),
                           .rows = request.tile[0],
                           .outputs = request.tile[1],
                           .depth = round_up(divide_up(layout.depth, splits), kStageDepth),
                           .is_wgmma = true};
  return time_on_tensor_cores(work, layout, request.device()) +
         operand_input_cost(request, narrow_operand(request).value());
}

void add_wgmma(Recipe& recipe, const Request& request, const Splits& splits, const std::optional<Place>& partials) {
  constexpr int64_t kFewestStages = 3;
  constexpr int64_t kMostStages = 8;
  constexpr int64_t kReservedBytes = 1024;  // For each work-group.
  const DeviceInfo& device = request.device();
  const WeightLayout layout = Layer(request).layout();
  const DType operand = narrow_operand(request).value();
  const OperandInput input = add_operand_input(recipe, request, operand, 8, request.tile[0]);

  // Few work-groups get more stages, which also keeps two from sharing a unit while another is idle.
  const int64_t resident = resident_wgmma_groups(request);
  const int64_t sharing =
      std::min(resident, divide_up(wgmma_groups(request, layout.quads) * splits.count, device.compute_units));
  const int64_t room = (device.dynamic_bytes + kReservedBytes) / sharing - kReservedBytes;
  const int64_t stage_bytes = wgmma_stage_bytes(request, layout);
  const int64_t stages =
      std::clamp(std::min(room / stage_bytes, divide_up(splits.depth, kStageDepth) + 2), kFewestStages, kMostStages);
  const Source source = {"wgmma_tiles",
                         request.group_size,
                         {{"ROWS", std::to_string(request.tile[0] / 4)},
                          {"QUADS", "1"},
                          {"OPERAND", storage_of(operand)},
                          {"HAS_SM80", "1"},
                          {"IS_TILED", flag(input.tile_rows != 0)},
                          {"STAGES", std::to_string(stages)},
                          {"RESIDENT_GROUPS", std::to_string(resident)}},
                         stages * stage_bytes};
  add_matrix_product(recipe, request, input, {source}, wgmma_groups, splits, partials);
}

constexpr ProductKernel kWgmma = {supports_wgmma, wgmma_groups, wgmma_cost,
                                  add_wgmma,      kNoImages,    resident_wgmma_groups};
using WgmmaRows = ProductRows<kWgmma>;

constexpr auto kWgmmaKernels = unproven(std::to_array<Kernel>({
    WgmmaRows::whole("wgmma.16x128", {16, 128}, kWarpgroup),
    WgmmaRows::split("wgmma.16x128.split", {16, 128}, kWarpgroup),
    WgmmaRows::whole("wgmma.32x128", {32, 128}, kWarpgroup),
    WgmmaRows::split("wgmma.32x128.split", {32, 128}, kWarpgroup),
    WgmmaRows::whole("wgmma.64x128", {64, 128}, kWarpgroup),
    WgmmaRows::split("wgmma.64x128.split", {64, 128}, kWarpgroup),
    WgmmaRows::whole("wgmma.128x128", {128, 128}, kWarpgroup),
    WgmmaRows::split("wgmma.128x128.split", {128, 128}, kWarpgroup),
    WgmmaRows::whole("wgmma.128x256", {128, 256}, 2 * kWarpgroup),
}));

}  // namespace

std::span<const Kernel> wgmma_kernels() { return kWgmmaKernels; }

}  // namespace nybble::gpu
