#include "gpu/recipes/attention_parts.h"

#include <bit>

#include "plan/kv_cache.h"

namespace nybble::gpu {
namespace {

static_assert(kPagePositions == 256 && kKeyTile == 64 && kValueWidth == 16, "kernels/attention_pages.cl has these too");

AttentionParams plain_attention_params(const Problem& problem) {
  const AttentionHeads& heads = *heads_of(problem.op);
  const auto* const cached = std::get_if<CachedAttention>(&problem.op);
  const auto* const whole = std::get_if<Attention>(&problem.op);
  const Operand& q = problem.inputs[Attention::kQueries];
  const int64_t length = cached != nullptr ? 0 : q.shape[1];
  return {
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
}

}  // namespace

AttentionParts::AttentionParts(const Request& request, const AttentionTiling& tiling)
    : request_(request),
      params_(plain_attention_params(request.problem)),
      tiles_(params_.key_heads * divide_up(query_count() / params_.key_heads, tiling.queries)),
      pages_{Place::Kind::kv_pages} {
  const int64_t alignment = request.device().alignment;
  params_.tile_queries = to_int(tiling.queries);
  // A few rows on a long cache would leave most of the device idle.
  params_.splits = is_cached() ? to_int(std::clamp<int64_t>(tiling.wanted_groups / tiles_, 1, tiling.most_splits)) : 1;
  if (params_.splits > 1)
    partials_ = recipe_.add_scratch(query_count() * params_.splits * (head_fours() + 1) * 16, alignment);
  if (is_cached()) return;
  const KvLayout layout = {1, params_.key_heads, heads_of(request.problem.op)->size, page_type(request.problem)};
  pages_ = recipe_.add_scratch(params_.rows / params_.length * layout.heads * layout.head_bytes(params_.page_positions),
                               alignment);
}

DType AttentionParts::page_type(const Problem& problem) {
  return std::holds_alternative<CachedAttention>(problem.op) ? problem.cache_dtype
                                                             : problem.inputs[Attention::kValues].dtype;
}

Source AttentionParts::source(std::string kernel, int group_size, Constants constants) const {
  const Problem& problem = request_.problem;
  const int64_t size = heads_of(problem.op)->size;
  constants.merge(Constants{{"HEAD_SIZE", std::to_string(size)},
                            {"RAGGED", flag(size % 4 != 0)},
                            {"IS_CACHED", flag(is_cached())},
                            {"Q", storage_of(problem.inputs[Attention::kQueries].dtype)},
                            {"K", storage_of(problem.inputs[Attention::kKeys].dtype)},
                            {"V", storage_of(problem.inputs[Attention::kValues].dtype)},
                            {"KV", storage_of(page_type(problem))},
                            {"Y", storage_of(problem.outputs[0].dtype)}});
  return {std::move(kernel), group_size, std::move(constants)};
}

std::vector<Place> AttentionParts::inputs() {
  return {Place::input(Attention::kQueries), Place::input(Attention::kKeys), Place::input(Attention::kValues),
          Place::input(Attention::kCosines), Place::input(Attention::kSines)};
}

std::vector<Place> AttentionParts::row_places() const {
  return {cached_input(CachedAttention::kPositions), cached_input(CachedAttention::kSequences),
          is_cached() ? Place{Place::Kind::page_table} : Place()};
}

std::vector<Place> AttentionParts::main_buffers() const {
  std::vector<Place> buffers = {pages_, mask(), cached_input(CachedAttention::kSinks),
                                cached_input(CachedAttention::kEnds), cached_input(CachedAttention::kBiases)};
  std::ranges::copy(row_places(), std::back_inserter(buffers));
  buffers.insert(buffers.end(), {Place::output(), partials_});
  return buffers;
}

Place AttentionParts::add_queries() {
  return recipe_.add_scratch(query_count() * head_fours() * 16, request_.device().alignment);
}

void AttentionParts::add_store(const Place& queries) {
  AttentionParams params = params_;
  params.turns_queries = queries.kind != Place::Kind::none;
  const int64_t heads = params.turns_queries * params.query_heads + params.stores_keys * params.key_heads;
  std::vector<Place> buffers = inputs();
  buffers.push_back(mask());
  std::ranges::copy(row_places(), std::back_inserter(buffers));
  buffers.insert(buffers.end(), {queries, pages_, overflow_fault(page_type(request_.problem))});
  const int group_size = plain_group_size(request_);
  recipe_.dispatches.push_back({source("attention_store", group_size, {}),
                                divide_up(params.rows * heads * head_fours() * 4, group_size), buffers,
                                words_of(params)});
}

Recipe AttentionParts::finish(Dispatch main) {
  constexpr int64_t kPartialBytes = 32;
  main.groups = groups();
  main.params = words_of(params_);
  recipe_.dispatches.push_back(std::move(main));
  if (params_.splits == 1) return recipe_;
  const int group_size =
      std::min(request_.group_size * (request_.device().has_warps ? 2 : 1), request_.device().largest_group);
  const auto columns = std::min<uint64_t>(std::bit_ceil(static_cast<uint64_t>(head_fours())), group_size);
  recipe_.dispatches.push_back({source("attention_merge", group_size, {{"COLUMNS", std::to_string(columns)}}),
                                query_count(),
                                {partials_, Place::output()},
                                words_of(params_),
                                kPartialBytes * group_size});
  return recipe_;
}

}  // namespace nybble::gpu
