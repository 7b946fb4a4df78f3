// The rows for NVIDIA's tensor cores. Their names count rows and output channels.
#include <algorithm>

#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/matrix_operands.h"
#include "gpu/recipes/product_rows.h"

namespace nybble::gpu {
namespace {

enum MmaFile : uint8_t { kMmaRows, kMmaTiles };

// The weights along k that one lane decodes with the same levels.
constexpr int64_t kLaneDepth = 8;

// A request's tile is a warp's rows and panels, the MmaFile and the operands' DType.
struct MmaTile {
  int warp_rows;
  int warp_panels;
  MmaFile file;
  DType operand;
  int warps;
  // Of a work-group.
  int64_t rows;
  int64_t panels;

  explicit MmaTile(const Request& request)
      : warp_rows(request.tile[0]),
        warp_panels(request.tile[1]),
        file(static_cast<MmaFile>(request.tile[2])),
        operand(static_cast<DType>(request.tile[3])),
        warps(request.group_size / kWarpLanes),
        rows(file == kMmaRows ? warp_rows : 2 * warp_rows),
        panels(file == kMmaRows ? warp_panels : warps / 2 * warp_panels) {}

  // In a lane's registers.
  int sums() const { return warp_rows / 4 * warp_panels; }
};

bool takes_mma_operand(const Request& request) {
  const DType operand = MmaTile(request).operand;
  return request.device().capability >= (operand == DType::float16 ? 1 : kAmpere) && request.device().has_warps &&
         narrow_operand(request) == operand;
}

bool supports_mma(const Request& request) {
  if (!takes_mma_operand(request)) return false;
  const MmaTile tile(request);
  const Layer layer(request);
  if (!is_matrix_product(layer) || layer.layout().span % kLaneDepth != 0) return false;
  // With more warps, each has too few registers.
  if (tile.file == kMmaTiles) return tile.warps == 4 || tile.warps == 8;
  const bool suits_rows = layer.pixels() <= tile.rows && (tile.rows == 8 || 2 * layer.pixels() > tile.rows);
  return is_linear(request.problem) && suits_rows && tile.warps >= 1 && tile.warps <= 16;
}

int64_t mma_groups(const Request& request, int64_t quads) {
  const MmaTile tile(request);
  return divide_up(Layer(request).pixels(), tile.rows) * divide_up(quads * kQuad, tile.panels * kPanelRows);
}

// As the registers allow, for 128 work-items.
int64_t resident_mma_groups(const Request& request) {
  constexpr int kMostSums = 16;
  return std::max((MmaTile(request).sums() > kMostSums ? 2 : 4) * kPlainGroup / request.group_size, 1);
}

double mma_cost(const Request& request, int64_t splits) {
  const MmaTile tile(request);
  const WeightLayout layout = Layer(request).layout();
  const TensorWork work = {.groups = mma_groups(request, layout.quads) * splits,
                           .resident_groups = resident_mma_groups(request),
                           .rows = tile.rows,
                           .outputs = tile.panels * kPanelRows,
                           .depth = round_up(divide_up(layout.depth, splits), kChunk)};
  return time_on_tensor_cores(work, layout, request.device()) + operand_input_cost(request, tile.operand);
}

void add_mma(Recipe& recipe, const Request& request, const Splits& splits, const std::optional<Place>& partials) {
  constexpr int64_t kMostStages = 4;
  const MmaTile tile(request);
  const WeightLayout layout = Layer(request).layout();
  const OperandInput input = add_operand_input(recipe, request, tile.operand, tile.file == kMmaRows ? 8 : 4);
  Dispatch dispatch = {Source{tile.file == kMmaRows ? "mma_rows" : "mma_tiles",
                              request.group_size,
                              {{"ROWS", std::to_string(tile.warp_rows / 4)},
                               {"QUADS", std::to_string(tile.warp_panels)},
                               {"OPERAND", storage_of(tile.operand)},
                               {"HAS_SM80", flag(request.device().capability >= kAmpere)}}}};
  if (tile.file == kMmaRows) {
    dispatch.local_bytes = divide_up(tile.warps, 2) * tile.sums() * kWarpLanes * 16;
  } else {
    const int64_t chunk_words = layout.format.is_coded() ? layout.format.code.bits : kChunk / 2;
    const int64_t stage_bytes = tile.rows * kChunk * 2 + tile.panels * kPanelRows * chunk_words * 4;
    const int64_t stages = std::clamp<int64_t>(request.device().local_bytes / stage_bytes, 2, kMostStages);
    const bool has_wide_units =
        input.channels % 8 == 0 && (is_linear(request.problem) || layout.padded_channels % 8 == 0);
    dispatch.source.constants["STAGES"] = std::to_string(stages);
    dispatch.source.constants["UNIT"] = has_wide_units ? "8" : "4";
    dispatch.local_bytes = stages * stage_bytes;
  }
  add_matrix_product(recipe, request, input, std::move(dispatch), mma_groups, splits, partials);
}

constexpr ProductKernel kMma = {supports_mma, mma_groups, mma_cost, add_mma, kNoImages, resident_mma_groups};
using MmaRows = ProductRows<kMma>;

constexpr int kHalves = static_cast<int>(DType::float16);
constexpr int kBfloats = static_cast<int>(DType::bfloat16);

// The copy is in the type that the coded weights would be multiplied in.
template <DType Operand>
constexpr Kernel dequantised_mma(std::string_view name) {
  Kernel row = MmaRows::decoded_first<Operand>(name, {64, 2, kMmaTiles, static_cast<int>(Operand)}, 128);
  row.supports = [](const Request& request) {
    return takes_mma_operand(request) && supports_dequantised(request, Operand, supports_mma);
  };
  return row;
}

constexpr auto kMmaKernels = std::to_array<Kernel>({
    MmaRows::whole("mma.rows.8", {8, 1, kMmaRows, kHalves}, 256),
    MmaRows::split("mma.rows.8.split", {8, 1, kMmaRows, kHalves}, 128),
    MmaRows::whole("mma.rows.16", {16, 2, kMmaRows, kHalves}, 256),
    MmaRows::split("mma.rows.16.split", {16, 2, kMmaRows, kHalves}, 256),
    MmaRows::whole("mma.rows.8.bf16", {8, 1, kMmaRows, kBfloats}, 256),
    MmaRows::whole("mma.rows.16.bf16", {16, 1, kMmaRows, kBfloats}, 256),
    MmaRows::whole("mma.64x64", {32, 1, kMmaTiles, kHalves}, 128),
    MmaRows::split("mma.64x64.split", {32, 1, kMmaTiles, kHalves}, 128),
    MmaRows::whole("mma.128x128", {64, 2, kMmaTiles, kHalves}, 128),
    MmaRows::split("mma.128x128.split", {64, 2, kMmaTiles, kHalves}, 128),
    dequantised_mma<DType::float16>("mma.128x128.dequantised"),
    MmaRows::whole("mma.64x64.bf16", {32, 1, kMmaTiles, kBfloats}, 128),
    MmaRows::split("mma.64x64.bf16.split", {32, 1, kMmaTiles, kBfloats}, 128),
    MmaRows::whole("mma.128x128.bf16", {64, 2, kMmaTiles, kBfloats}, 128),
    dequantised_mma<DType::bfloat16>("mma.128x128.bf16.dequantised"),
});

}  // namespace

std::span<const Kernel> mma_kernels() { return kMmaKernels; }

}  // namespace nybble::gpu
