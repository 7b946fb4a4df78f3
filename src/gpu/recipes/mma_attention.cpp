// Attention on NVIDIA's tensor cores. A row's tile is the number of warps that share each tile of positions.
#include <bit>

#include "gpu/recipes/attention_parts.h"
#include "gpu/recipes/families.h"
#include "plan/kv_cache.h"

namespace nybble::gpu {
namespace {

constexpr int64_t kWarpQueries = 16;
// Up to so many rows are likely of different sequences, and each gets work-groups of its own.
constexpr int64_t kMostSeparateRows = 64;

bool takes_single_rows(const Request& request) { return request.tile[0] > 1; }
int64_t group_queries(const Request& request) {
  return request.group_size / kWarpLanes / request.tile[0] * kWarpQueries;
}

int64_t query_rows(const Problem& problem) {
  const Operand& q = problem.inputs[Attention::kQueries];
  return q.size / q.shape.back();
}

// At least the kernel's Workspace.
int64_t attention_workspace_bytes(const Request& request) {
  const int64_t size = heads_of(request.problem.op)->size;
  return 2 * (size * (kKeyTile + 8) + kKeyTile * (size + 8)) * 2 + group_queries(request) * ((size + 8) * 2 + 20);
}

AttentionParts tensor_attention(const Request& request) {
  constexpr int64_t kMostSplits = 64;
  const Problem& problem = request.problem;
  const int64_t sharing =
      problem.inputs[Attention::kQueries].shape.back() / heads_of(problem.op)->size / problem.key_heads();
  const int64_t queries =
      takes_single_rows(request) ? std::min(sharing, group_queries(request)) : group_queries(request);
  return {request, {queries, int64_t{2} * request.device().compute_units, kMostSplits}};
}

bool supports_mma_attention(const Request& request) {
  constexpr int64_t kLargestHead = 256;
  const Problem& problem = request.problem;
  const AttentionHeads& heads = *heads_of(problem.op);
  const int64_t pairs = problem.has_input(Attention::kCosines) ? problem.inputs[Attention::kCosines].shape.back() : 0;
  const bool has_suitable_group =
      request.group_size == 128 || (request.group_size == 256 && !takes_single_rows(request));
  return request.device().capability >= kAmpere && request.device().has_warps &&
         request.target.precision != Precision::high && AttentionParts::page_type(problem) == DType::float16 &&
         heads.size % 16 == 0 && heads.size <= kLargestHead && pairs % (heads.turns_neighbours ? 4 : 8) == 0 &&
         has_suitable_group;
}

// Below those of the kernels that use no tensor core.
double mma_attention_cost(const Request& request) {
  const bool has_few_rows =
      std::holds_alternative<CachedAttention>(request.problem.op) && query_rows(request.problem) <= kMostSeparateRows;
  return takes_single_rows(request) == has_few_rows ? 0 : 1;
}

Recipe make_mma_attention(const Request& request) {
  const AttentionHeads& heads = *heads_of(request.problem.op);
  AttentionParts parts = tensor_attention(request);
  const AttentionParams& params = parts.params();
  // Each work-group would go through all the rows, and with ends a row may not see its own position.
  constexpr int kMostStoredRows = 16;
  const bool stores =
      params.length == 0 && params.stores_keys != 0 && params.has_ends == 0 && params.rows <= kMostStoredRows;
  if (!stores) parts.add_store();

  const Constants constants = {
      {"ACROSS", std::to_string(request.tile[0])},
      {"UNIT_LANES", std::to_string(std::bit_ceil(static_cast<uint64_t>(heads.size / 8)))},
      {"PAIRS", std::to_string(params.pairs)},
      {"TURNS_NEIGHBOURS", flag(heads.turns_neighbours)},
      {"STORES", flag(stores)},
      {"ALTERS_SCORES", flag(params.has_mask != 0 || params.softcap != 0 || params.distances != 0)},
      {"HAS_SM80", "1"}};
  Dispatch main = {.source = parts.source("mma_attention", request.group_size, constants),
                   .buffers = AttentionParts::inputs()};
  main.source.dynamic_bytes = attention_workspace_bytes(request);
  std::ranges::copy(parts.main_buffers(), std::back_inserter(main.buffers));
  main.buffers.push_back(stores ? overflow_fault(DType::float16) : Place());
  Recipe recipe = parts.finish(std::move(main));
  recipe.rounding = 0x1p-11;
  return recipe;
}

constexpr auto kMmaAttentionKernels = std::to_array<Kernel>({
    {"mma.attention.rows", supports_mma_attention, mma_attention_cost, make_mma_attention, {4}, 128},
    {"mma.attention", supports_mma_attention, mma_attention_cost, make_mma_attention, {1}, 128},
});

}  // namespace

std::span<const Kernel> mma_attention_kernels() { return kMmaAttentionKernels; }

}  // namespace nybble::gpu
