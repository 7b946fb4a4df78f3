#include "cpu/kernels/span_attention.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/half_overflow.h"

namespace nybble::cpu {
namespace {

static_assert(kSpanKeys == kPagePositions && kKeysPerTile == kKeyTile);

// The query rows that share each pass over a span.
constexpr int64_t kQueriesPerTask = 48;
// With too few rows to go round, threads take spans instead, this many of each row at a time.
constexpr int64_t kSpansPerWave = 32;
// Below this many multiply-adds, a few rows are done sooner by one thread.
constexpr int64_t kLeastSharedProducts = 30'000;
// Merging this many floats takes longer than handing them out.
constexpr int64_t kLeastSharedMerging = 8'000;

KvCodes codes_of(const KvLayout& layout) { return {layout.code_bits, layout.code_row_bytes()}; }

}  // namespace

SpanAttention::SpanAttention(const Problem& problem, const Target& target)
    : routines_(target.routines.attention),
      heads_(*heads_of(problem.op)),
      threads_(problem.threads),
      width_(problem.inputs[Attention::kQueries].shape.back()),
      tokens_(problem.inputs[Attention::kQueries].size / width_),
      keys_(problem.inputs[Attention::kKeys].size / (problem.key_heads() * heads_.size)),
      pairs_(problem.has_input(Attention::kCosines) ? problem.inputs[Attention::kCosines].shape.back() : 0),
      layout_{1, problem.key_heads(), heads_.size},
      scratch_(threads_),
      places_(scratch_.add_shared<TokenPlace>(tokens_)),
      sharing_(width_ / heads_.size / layout_.heads),
      result_stride_(layout_.value_stride() + kStatisticsFloats),
      splits_spans_(threads_ > 1 && tokens_ * layout_.heads < int64_t{4} * threads_),
      block_tokens_(std::clamp<int64_t>(tokens_ * layout_.heads / (int64_t{4} * threads_), 1,
                                        divide_up(kQueriesPerTask, sharing_))),
      storing_(keys_ * layout_.heads, 4 * heads_.size, threads_),
      wave_results_(scratch_.add_shared<float>(splits_spans_ ? all_results() * kSpansPerWave : 0)),
      wave_merged_(scratch_.add_shared<float>(splits_spans_ ? all_results() : 0)),
      queries_(scratch_.add_private<float>(block_tokens_ * sharing_ * result_stride_)),
      visible_(scratch_.add_private<KeyRange>(block_tokens_ * sharing_)),
      biases_(scratch_.add_private<const float*>(block_tokens_ * sharing_)),
      results_(scratch_.add_private<float>(block_tokens_ * sharing_ * result_stride_)),
      merged_(scratch_.add_private<float>(block_tokens_ * sharing_ * result_stride_)) {}

void SpanAttention::store_by_tokens(const Arguments& arguments, const TokenPlace* key_places) const {
  std::atomic<bool> overflows = false;
  storing_.run([&](int64_t first, int64_t count, int slot) {
    // By head first, so that no two threads write neighbouring columns of a tile of keys.
    for (int64_t index = first; index < first + count; ++index) {
      if (!store(arguments, key_places[index % keys_], index % keys_, index / keys_, slot))
        overflows.store(true, std::memory_order_relaxed);
    }
  });
  if (overflows) fail_half_overflow("a key or value");
}

Rope SpanAttention::rope_of(const Arguments& arguments, int64_t token) const {
  if (pairs_ == 0) return {};
  return {arguments.input<float>(Attention::kCosines) + token * pairs_,
          arguments.input<float>(Attention::kSines) + token * pairs_, pairs_, heads_.turns_neighbours};
}

void SpanAttention::turn_and_fill_up(const float* x, const Rope& rope, float gain, float* y) const {
  routines_.turn(x, rope, heads_.size, gain, y);
  std::fill(y + heads_.size, y + layout_.value_stride(), 0.0f);
}

bool SpanAttention::store(const Arguments& arguments, const TokenPlace& place, int64_t token, int64_t head,
                          int slot) const {
  if (place.position == TokenPlace::kNowhere) return true;
  const int64_t source = (token * layout_.heads + head) * heads_.size;
  const float* const value = arguments.input<float>(Attention::kValues) + source;
  float* const turned = scratch_.get(arguments, queries_, slot);
  turn_and_fill_up(arguments.input<float>(Attention::kKeys) + source, rope_of(arguments, token), 1, turned);

  const KvHead span = span_of(arguments, place.sequence, head, place.position / kSpanKeys);
  const int64_t position = place.position % kSpanKeys;
  const KvLayout& layout = layout_of(arguments, place.sequence);
  if (layout.code_bits != 0) {
    const auto store_row = [&](std::byte* page, auto offset) {
      const auto at = [&](int64_t byte) { return (layout.*offset)(position, byte); };
      const float scale = routines_.coded.store_codes(turned, layout.value_stride(), codes_of(layout), page + at(0),
                                                      at(2) - at(0), at(1) - at(0));
      std::memcpy(page + layout.scale_offset(position), &scale, sizeof scale);
    };
    store_row(span.keys, &KvLayout::key_code_offset);
    turn_and_fill_up(value, {}, 1, turned);
    store_row(span.values, &KvLayout::value_code_offset);
    return true;
  }
  const bool half = layout.dtype == DType::float16;
  const int64_t bytes = half ? 2 : 4;
  const bool key_fits =
      routines_.store_key(turned, heads_.size, half, span.keys + layout.key_index(position, 0) * bytes);
  const bool value_fits = routines_.store_value(value, heads_.size, layout.value_stride(), half,
                                                span.values + layout.value_index(position, 0) * bytes);
  return key_fits && value_fits;
}

template <class Visit>
void SpanAttention::for_each_query(const QueryBlock& block, const Visit& visit) const {
  int64_t row = 0;
  for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
    for (int64_t head = block.first_head; head < block.first_head + block.heads; ++head) visit(row++, token, head);
  }
}

void SpanAttention::turn_queries(const Arguments& arguments, const QueryBlock& block, int slot) const {
  const KvLayout& layout = layout_of_block(arguments, block);
  for_each_query(block, [&](int64_t row, int64_t token, int64_t head) {
    float* const query = scratch_.get(arguments, queries_, slot) + row * result_stride_;
    turn_and_fill_up(arguments.input<float>(Attention::kQueries) + token * width_ + head * heads_.size,
                     rope_of(arguments, token), heads_.scale, query);
    if (layout.code_bits != 0) routines_.coded.round_query(query, layout.value_stride(), codes_of(layout));
  });
}

void SpanAttention::attend(const Arguments& arguments, const QueryBlock& block, int64_t span, int slot,
                           float* results) const {
  KeyRange* const visible = scratch_.get(arguments, visible_, slot);
  const auto within_span = [span](int32_t position) {
    return static_cast<int32_t>(std::clamp<int64_t>(position - span * kSpanKeys, 0, kSpanKeys));
  };
  const float** const biases = has_biases_ ? scratch_.get(arguments, biases_, slot) : nullptr;
  for_each_query(block, [&](int64_t row, int64_t token, int64_t head) {
    const TokenPlace& place = place_of(arguments, token);
    visible[row] = {within_span(place.first_visible), within_span(place.end_visible)};
    if (has_biases_) biases[row] = biases_of(arguments, place, head) + span * kSpanKeys;
  });
  const KvLayout& layout = layout_of_block(arguments, block);
  const TokenPlace& last = place_of(arguments, block.first_token + block.tokens - 1);
  const int64_t key_head = block.first_head / sharing_;
  const KvHead stored = span_of(arguments, last.sequence, key_head, span);
  const KvHead upcoming = span + 1 < last.end_span()
                              ? span_of(arguments, last.sequence, key_head, span + 1)
                              : span_of(arguments, last.sequence, (key_head + 1) % layout_.heads, last.first_span());
  const auto routine = layout.code_bits != 0 ? routines_.coded.attend : routines_.attend;
  routine({.rows = block.rows(),
           .head_size = heads_.size,
           .value_stride = layout_.value_stride(),
           .softcap = heads_.softcap,
           .queries = scratch_.get(arguments, queries_, slot),
           .query_stride = result_stride_,
           .visible = visible,
           .biases = biases,
           .keys = stored.keys,
           .values = stored.values,
           .upcoming_keys = upcoming.keys,
           .is_half = layout.dtype == DType::float16,
           .codes = codes_of(layout),
           .results = results});
}

void SpanAttention::clear(float* merged, int64_t rows) const {
  for (int64_t row = 0; row < rows; ++row) merged[row * result_stride_ + layout_.value_stride() + kTotalWeight] = 0;
}

// A sink is a result over one key whose value is zero.
void SpanAttention::begin(const Arguments& arguments, const QueryBlock& block, float* merged) const {
  const float* const sinks = sinks_of(arguments);
  if (sinks == nullptr) return clear(merged, block.rows());
  for_each_query(block, [&](int64_t row, int64_t, int64_t head) {
    float* const statistics = std::fill_n(merged + row * result_stride_, layout_.value_stride(), 0.0f);
    statistics[kLargestScore] = sinks[head];
    statistics[kTotalWeight] = 1;
  });
}

void SpanAttention::finish(const Arguments& arguments, const QueryBlock& block, float* merged) const {
  const bool is_rotated = layout_of_block(arguments, block).code_bits != 0;
  for_each_query(block, [&](int64_t row, int64_t token, int64_t head) {
    float* const sums = merged + row * result_stride_;
    if (is_rotated) routines_.coded.rotate(sums, layout_.value_stride());
    routines_.finish(sums, layout_.value_stride(), heads_.size,
                     arguments.output<float>() + token * width_ + head * heads_.size);
  });
}

void SpanAttention::attend_to_all_spans(const Arguments& arguments, const QueryBlock& block, int slot) const {
  float* const results = scratch_.get(arguments, results_, slot);
  float* const merged = scratch_.get(arguments, merged_, slot);
  turn_queries(arguments, block, slot);
  begin(arguments, block, merged);
  const int64_t end_span = place_of(arguments, block.first_token + block.tokens - 1).end_span();
  for (int64_t span = place_of(arguments, block.first_token).first_span(); span < end_span; ++span) {
    attend(arguments, block, span, slot, results);
    routines_.merge(results, block.rows(), layout_.value_stride(), merged);
  }
  finish(arguments, block, merged);
}

void SpanAttention::attend_by_blocks(const Arguments& arguments) const {
  const int64_t blocks = divide_up(tokens_, block_tokens_);
  parallel_for(threads_, layout_.heads * blocks, [&](int64_t task, int slot) {
    // Later tokens see more keys. They go first, so that the tasks left to share out at the end are short.
    const int64_t first = (blocks - 1 - task % blocks) * block_tokens_;
    const int64_t end = std::min(tokens_, first + block_tokens_);
    for (int64_t token = first, next = first; token < end; token = next) {
      while (next < end && place_of(arguments, next).sequence == place_of(arguments, token).sequence) ++next;
      attend_to_all_spans(arguments, {token, next - token, task / blocks * sharing_, sharing_}, slot);
    }
  });
}

// Each thread takes an equal run of the query heads, even if two must then read the same keys.
void SpanAttention::attend_by_heads(const Arguments& arguments, int threads) const {
  const int64_t heads = layout_.heads * sharing_;
  const int64_t tasks = std::min<int64_t>(threads, tokens_ * heads);
  parallel_for(threads, tasks, [&](int64_t task, int slot) {
    const int64_t end = tokens_ * heads * (task + 1) / tasks;
    for (int64_t first = tokens_ * heads * task / tasks, next = 0; first < end; first = next) {
      next = std::min(end, round_up(first + 1, sharing_));
      attend_to_all_spans(arguments, {first / heads, 1, first % heads, next - first}, slot);
    }
  });
}

void SpanAttention::attend_by_spans(const Arguments& arguments) const {
  int64_t most_spans = 0;
  int64_t products = 0;
  for (int64_t token = 0; token < tokens_; ++token) {
    const TokenPlace& place = place_of(arguments, token);
    most_spans = std::max(most_spans, place.end_span() - place.first_span());
    products += 2 * width_ * (place.end_visible - place.first_visible);
  }
  const int64_t blocks = tokens_ * layout_.heads;
  if (most_spans <= 1 || blocks * most_spans < threads_)
    return attend_by_heads(arguments,
                           static_cast<int>(std::clamp<int64_t>(2 * products / kLeastSharedProducts, 1, threads_)));

  const int64_t block_floats = sharing_ * result_stride_;
  const auto block_at = [&](int64_t index) {
    return QueryBlock{index / layout_.heads, 1, index % layout_.heads * sharing_, sharing_};
  };
  float* const results = scratch_.get(arguments, wave_results_);
  for (int64_t done = 0; done < most_spans; done += kSpansPerWave) {
    const int64_t wave = std::min(kSpansPerWave, most_spans - done);
    parallel_for(products < kLeastSharedProducts ? 1 : threads_, blocks * wave, [&](int64_t task, int slot) {
      const QueryBlock block = block_at(task / wave);
      const TokenPlace& place = place_of(arguments, block.first_token);
      const int64_t span = place.first_span() + done + task % wave;
      if (span >= place.end_span()) return clear(results + task * block_floats, sharing_);
      turn_queries(arguments, block, slot);
      attend(arguments, block, span, slot, results + task * block_floats);
    });
    const bool is_worth_sharing = blocks * wave * block_floats >= kLeastSharedMerging;
    parallel_for(is_worth_sharing ? threads_ : 1, blocks * sharing_, [&](int64_t row, int) {
      const int64_t index = row / sharing_;
      const QueryBlock query = {block_at(index).first_token, 1, block_at(index).first_head + row % sharing_, 1};
      float* const merged = scratch_.get(arguments, wave_merged_) + row * result_stride_;
      if (done == 0) begin(arguments, query, merged);
      for (int64_t task = index * wave; task < (index + 1) * wave; ++task)
        routines_.merge(results + task * block_floats + row % sharing_ * result_stride_, 1, layout_.value_stride(),
                        merged);
      if (done + wave == most_spans) finish(arguments, query, merged);
    });
  }
}

}  // namespace nybble::cpu
