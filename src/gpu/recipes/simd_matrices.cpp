// The rows for Apple's SIMD-group matrices and tensor operations. A row's tile is its work-group's rows and output
// channels, as in its name, and the StagedKind.
#include "gpu/recipes/cost.h"
#include "gpu/recipes/families.h"
#include "gpu/recipes/matrix_operands.h"
#include "gpu/recipes/product_rows.h"

namespace nybble::gpu {
namespace {

enum StagedKind : uint8_t { kSimdTiles, kSimdHalves, kTensorTiles };

struct StagedTile {
  int64_t rows;
  int64_t columns;
  bool is_tensor;
  bool takes_halves;

  explicit StagedTile(const Request& request)
      : rows(request.tile[0]),
        columns(request.tile[1]),
        is_tensor(request.tile[2] == kTensorTiles),
        takes_halves(request.tile[2] != kSimdTiles) {}
};

bool supports_staged(const Request& request) {
  constexpr int64_t kMatrixSide = 8;
  constexpr int64_t kMostMatrices = 16;
  const StagedTile tile(request);
  const DeviceInfo& device = request.device();
  const int64_t simd_groups = request.group_size / kWarpLanes;
  if (!device.has_warps || simd_groups == 0 || !is_matrix_product(Layer(request))) return false;
  if (tile.takes_halves && narrow_operand(request) != DType::float16) return false;
  if (tile.is_tensor) return device.has_tensor_operations && simd_groups == 4;
  const int64_t matrices = tile.rows / kMatrixSide * (tile.columns / kMatrixSide / simd_groups);
  return device.has_simd_matrices && matrices >= 1 && matrices <= kMostMatrices;
}

int64_t staged_groups(const Request& request, int64_t quads) {
  const StagedTile tile(request);
  return divide_up(Layer(request).pixels(), tile.rows) * divide_up(quads * kQuad, tile.columns);
}

// Not measured. SIMD-group matrices keep the ordinary multipliers busier than a plain kernel can, the more so on
// halves. Tensor operations have units of their own.
double staged_cost(const Request& request, int64_t splits) {
  const StagedTile tile(request);
  const WeightLayout layout = Layer(request).layout();
  const auto depth = static_cast<double>(round_up(divide_up(layout.depth, splits), kChunk));
  const auto fours_each = [&](int64_t count) { return static_cast<double>(count) / 4 / request.group_size; };
  const double sums = fours_each(tile.rows * tile.columns);
  const double decoding = fours_each(tile.columns) * (decoding_work(layout.format, request.device()) + 2);
  const Work work = {.items = static_cast<double>(staged_groups(request, layout.quads) * splits * request.group_size),
                     .operations = depth * (sums * (tile.is_tensor      ? 0.15
                                                    : tile.takes_halves ? 0.4
                                                                        : 0.5) +
                                            decoding + 0.5) +
                                   20 * sums,
                     .loads = depth * (fours_each(tile.rows) + fours_each(tile.columns) + sums / 16),
                     .memory_bytes = static_cast<double>(layout.bytes())};
  return time_for(work, request.device()) + (tile.takes_halves ? operand_input_cost(request, DType::float16) : 0);
}

void add_staged(Recipe& recipe, const Request& request, const Splits& splits, const std::optional<Place>& partials) {
  const StagedTile tile(request);
  const Operand& x = request.problem.inputs[Conv::kX];
  const OperandInput input = tile.takes_halves ? add_operand_input(recipe, request, DType::float16, 1)
                                               : OperandInput{x.dtype, Place::input(Conv::kX), {}, x.shape.back()};
  const int64_t operands = (tile.rows + tile.columns) * kChunk;
  const Dispatch dispatch = {
      .source = {tile.is_tensor ? "tensor_tiles" : "simd_tiles",
                 request.group_size,
                 {{"GROUP_ROWS", std::to_string(tile.rows)},
                  {"GROUP_COLUMNS", std::to_string(tile.columns)},
                  {"OPERAND", tile.takes_halves ? "f16" : "f32"},
                  {"X", storage_of(input.dtype)},
                  {"RAGGED_INPUT", flag(input.channels % kQuad != 0)}}},
      .local_bytes = tile.is_tensor ? 2 * operands + 4 * tile.rows * tile.columns : 4 * operands};
  add_matrix_product(recipe, request, input, dispatch, staged_groups, splits, partials);
}

constexpr ProductKernel kStaged = {supports_staged, staged_groups, staged_cost, add_staged};
using StagedRows = ProductRows<kStaged>;

constexpr auto kStagedKernels = std::to_array<Kernel>({
    StagedRows::whole("simd.8x16", {8, 16, kSimdTiles}, 32),
    StagedRows::split("simd.8x16.split", {8, 16, kSimdTiles}, 32),
    StagedRows::whole("simd.16x32", {16, 32, kSimdTiles}, 64),
    StagedRows::split("simd.16x32.split", {16, 32, kSimdTiles}, 64),
    StagedRows::whole("simd.32x32", {32, 32, kSimdTiles}, 64),
    StagedRows::whole("simd.32x64", {32, 64, kSimdTiles}, 128),
    StagedRows::split("simd.32x64.split", {32, 64, kSimdTiles}, 128),
    StagedRows::decoded_first("simd.32x64.dequantised", {32, 64, kSimdTiles}, 128),
    StagedRows::whole("simd.32x64.halves", {32, 64, kSimdHalves}, 128),
    StagedRows::split("simd.32x64.halves.split", {32, 64, kSimdHalves}, 128),
    StagedRows::whole("tensor.64x64", {64, 64, kTensorTiles}, 128),
    StagedRows::split("tensor.64x64.split", {64, 64, kTensorTiles}, 128),
    StagedRows::decoded_first<DType::float16>("tensor.64x64.dequantised", {64, 64, kTensorTiles}, 128),
});

}  // namespace

std::span<const Kernel> simd_matrix_kernels() { return kStagedKernels; }

}  // namespace nybble::gpu
