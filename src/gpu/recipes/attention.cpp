// A row's tile is the number of queries that a work-group takes.
#include <algorithm>
#include <bit>

#include "gpu/kernels/attention_params.h"
#include "gpu/recipes/common.h"
#include "gpu/recipes/families.h"
#include "plan/kv_cache.h"

namespace nybble::gpu {
namespace {

static_assert(kPagePositions == 256 && kKeyTile == 64 && kValueWidth == 16, "kernels/attention_pages.cl has these too");

// As BLOCK in the kernel.
int64_t attention_block(int group_size) {
  return std::clamp<int64_t>(int64_t{4} * group_size, kKeyTile, kPagePositions);
}

int64_t attention_tiles(const Request& request, const AttentionParams& params) {
  return params.key_heads * divide_up(int64_t{params.rows} * params.query_heads / params.key_heads, request.tile[0]);
}

AttentionParams attention_params(const Request& request) {
  constexpr int64_t kMostSplits = 16;
  const Problem& problem = request.problem;
  const AttentionHeads& heads = *heads_of(problem.op);
  const auto* const cached = std::get_if<CachedAttention>(&problem.op);
  const auto* const whole = std::get_if<Attention>(&problem.op);
  const Operand& q = problem.inputs[Attention::kQueries];
  const int64_t length = cached != nullptr ? 0 : q.shape[1];
  AttentionParams params = {
      .rows = to_int(q.size / q.shape.back()),
      .query_heads = to_int(q.shape.back() / heads.size),
      .key_heads = to_int(problem.key_heads()),
      .pairs = problem.has_input(Attention::kCosines) ? to_int(problem.inputs[Attention::kCosines].shape.back()) : 0,
      .turns_neighbours = heads.turns_neighbours,
      .scale = heads.scale,
      .softcap = heads.softcap,
      .behind =
          to_int(cached != nullptr ? std::min<int64_t>(cached->window != 0 ? cached->window - 1 : INT32_MAX, INT32_MAX)
                                   : std::min(whole->behind, length)),
      .ahead = to_int(cached != nullptr ? 0 : std::min(whole->ahead, length)),
      .length = to_int(length),
      .has_mask = cached == nullptr && problem.has_input(Attention::kKeyMask),
      .page_positions = to_int(round_up(length, kKeyTile)),
      .stores_keys = problem.has_input(Attention::kKeys),
      .has_sinks = cached != nullptr && problem.has_input(CachedAttention::kSinks),
      .has_ends = problem.has_input(CachedAttention::kEnds),
      .distances =
          problem.has_input(CachedAttention::kBiases) ? to_int(problem.inputs[CachedAttention::kBiases].shape[1]) : 0};
  // A few rows on a long cache would leave most of the device idle.
  const int64_t wanted_groups = int64_t{request.device().compute_units} * (request.device().is_cpu ? 2 : 4);
  params.splits = cached != nullptr
                      ? to_int(std::clamp<int64_t>(wanted_groups / attention_tiles(request, params), 1, kMostSplits))
                      : 1;
  return params;
}

// Reading a key costs about as much as using it for three queries. A tile over several rows of a short step may have to
// go through several sequences in turn.
double attention_cost(const Request& request) {
  const AttentionParams params = attention_params(request);
  const bool suits_device = request.device().is_cpu == (request.group_size == 1);
  return static_cast<double>(attention_tiles(request, params)) * (3 + request.tile[0]) * (suits_device ? 1 : 10);
}

Recipe make_attention(const Request& request) {
  const Problem& problem = request.problem;
  const AttentionHeads& heads = *heads_of(problem.op);
  const auto* const cached = std::get_if<CachedAttention>(&problem.op);
  const AttentionParams params = attention_params(request);
  const int64_t alignment = request.device().alignment;
  const int64_t head_fours = divide_up(heads.size, 4);
  const int64_t query_count = int64_t{params.rows} * params.query_heads;
  const KvLayout layout = {1, params.key_heads, heads.size,
                           cached != nullptr ? problem.cache_dtype : problem.inputs[Attention::kValues].dtype};

  Recipe recipe;
  const Place queries = recipe.add_scratch(query_count * head_fours * 16, alignment);
  const Place pages =
      cached != nullptr
          ? Place{Place::Kind::kv_pages}
          : recipe.add_scratch(params.rows / params.length * layout.heads * layout.head_bytes(params.page_positions),
                               alignment);
  const Place partials =
      params.splits > 1 ? recipe.add_scratch(query_count * params.splits * (head_fours + 1) * 16, alignment) : Place();
  const Place mask = cached != nullptr ? Place() : Place::input(Attention::kKeyMask);
  const Place positions = cached != nullptr ? Place::input(CachedAttention::kPositions) : Place();
  const Place sequences = cached != nullptr ? Place::input(CachedAttention::kSequences) : Place();
  const Place sinks = cached != nullptr ? Place::input(CachedAttention::kSinks) : Place();
  const Place ends = params.has_ends != 0 ? Place::input(CachedAttention::kEnds) : Place();
  const Place biases = params.distances != 0 ? Place::input(CachedAttention::kBiases) : Place();
  const Place table = cached != nullptr ? Place{Place::Kind::page_table} : Place();

  const auto source = [&](std::string kernel, int group_size, Constants constants) {
    constants.merge(Constants{{"HEAD_SIZE", std::to_string(heads.size)},
                              {"RAGGED", flag(heads.size % 4 != 0)},
                              {"IS_CACHED", flag(cached != nullptr)},
                              {"KV", storage_of(layout.dtype)},
                              {"Y", storage_of(problem.outputs[0].dtype)}});
    return Source{std::move(kernel), group_size, std::move(constants)};
  };
  const int plain_group = plain_group_size(request);
  recipe.dispatches.push_back(
      {source("attention_store", plain_group,
              {{"Q", storage_of(problem.inputs[Attention::kQueries].dtype)},
               {"K", storage_of(problem.inputs[Attention::kKeys].dtype)},
               {"V", storage_of(problem.inputs[Attention::kValues].dtype)}}),
       divide_up(int64_t{params.rows} * (params.query_heads + params.key_heads) * head_fours * 4, plain_group),
       {Place::input(Attention::kQueries), Place::input(Attention::kKeys), Place::input(Attention::kValues),
        Place::input(Attention::kCosines), Place::input(Attention::kSines), mask, positions, sequences, table, queries,
        pages, overflow_fault(layout.dtype)},
       words_of(params)});

  const auto columns = std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(head_fours)), request.group_size);
  recipe.dispatches.push_back(
      {source("attention", request.group_size,
              {{"QUERIES", std::to_string(request.tile[0])}, {"COLUMNS", std::to_string(columns)}}),
       attention_tiles(request, params) * params.splits,
       {queries, pages, mask, sinks, ends, biases, positions, sequences, table, Place::output(), partials},
       words_of(params),
       request.tile[0] * (attention_block(request.group_size) + 1) * 4 + (request.group_size + 1) * int64_t{16}});

  if (params.splits > 1) {
    recipe.dispatches.push_back({source("attention_merge", plain_group, {}),
                                 divide_up(query_count * head_fours, plain_group),
                                 {partials, Place::output()},
                                 words_of(params)});
  }
  return recipe;
}

constexpr auto kAttentionKernels = std::to_array<Kernel>({
    {"attention.1", any_request, attention_cost, make_attention, {1}, 64},
    {"attention.4", any_request, attention_cost, make_attention, {4}, 64},
    {"attention.8", any_request, attention_cost, make_attention, {8}, 64},
    {"attention.serial.1", any_request, attention_cost, make_attention, {1}, 1},
    {"attention.serial.4", any_request, attention_cost, make_attention, {4}, 1},
    {"attention.serial.8", any_request, attention_cost, make_attention, {8}, 1},
});

}  // namespace

std::span<const Kernel> attention_kernels() { return kAttentionKernels; }

}  // namespace nybble::gpu
