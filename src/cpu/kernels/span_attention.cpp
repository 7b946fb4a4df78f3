#include "cpu/kernels/span_attention.h"

#include <algorithm>
#include <atomic>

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
      queries_(scratch_.add_private<float>(block_tokens_ * sharing_ * heads_.size)),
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

bool SpanAttention::store(const Arguments& arguments, const TokenPlace& place, int64_t token, int64_t head,
                          int slot) const {
  if (place.position == TokenPlace::kNowhere) return true;
  const int64_t source = (token * layout_.heads + head) * heads_.size;
  float* const key = scratch_.get(arguments, queries_, slot);
  routines_.turn(arguments.input<float>(Attention::kKeys) + source, rope_of(arguments, token), heads_.size, 1, key);

  const KvHead span = span_of(arguments, place.sequence, head, place.position / kSpanKeys);
  const int64_t position = place.position % kSpanKeys;
  const bool half = is_half(arguments, place.sequence);
  const int64_t bytes = half ? 2 : 4;
  const bool key_fits = routines_.store_key(key, heads_.size, half, span.keys + layout_.key_index(position, 0) * bytes);
  const bool value_fits =
      routines_.store_value(arguments.input<float>(Attention::kValues) + source, heads_.size, layout_.value_stride(),
                            half, span.values + layout_.value_index(position, 0) * bytes);
  return key_fits && value_fits;
}

template <class Visit>
void SpanAttention::for_each_query(const QueryBlock& block, const Visit& visit) const {
  int64_t row = 0;
  for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
    for (int64_t head = block.head * sharing_; head < (block.head + 1) * sharing_; ++head)
      visit(row++, token, token * width_ + head * heads_.size);
  }
}

void SpanAttention::turn_queries(const Arguments& arguments, const QueryBlock& block, int slot) const {
  float* const queries = scratch_.get(arguments, queries_, slot);
  for_each_query(block, [&](int64_t row, int64_t token, int64_t offset) {
    routines_.turn(arguments.input<float>(Attention::kQueries) + offset, rope_of(arguments, token), heads_.size,
                   heads_.scale, queries + row * heads_.size);
  });
}

void SpanAttention::attend(const Arguments& arguments, const QueryBlock& block, int64_t span, int slot,
                           float* results) const {
  KeyRange* const visible = scratch_.get(arguments, visible_, slot);
  const auto within_span = [span](int32_t position) {
    return static_cast<int32_t>(std::clamp<int64_t>(position - span * kSpanKeys, 0, kSpanKeys));
  };
  const float** const biases = bias_strides_.empty() ? nullptr : scratch_.get(arguments, biases_, slot);
  for_each_query(block, [&](int64_t row, int64_t token, int64_t) {
    const TokenPlace& place = place_of(arguments, token);
    visible[row] = {within_span(place.first_visible), within_span(place.end_visible)};
    if (biases == nullptr) return;
    biases[row] = arguments.input<float>(Attention::kBias) + place.sequence * bias_strides_[0] +
                  (block.head * sharing_ + row % sharing_) * bias_strides_[1] + place.position * bias_strides_[2] +
                  span * kSpanKeys;
  });
  const int32_t sequence = place_of(arguments, block.first_token).sequence;
  const KvHead stored = span_of(arguments, sequence, block.head, span);
  routines_.attend({.rows = block.tokens * sharing_,
                    .head_size = heads_.size,
                    .value_stride = layout_.value_stride(),
                    .softcap = heads_.softcap,
                    .queries = scratch_.get(arguments, queries_, slot),
                    .visible = visible,
                    .biases = biases,
                    .keys = stored.keys,
                    .values = stored.values,
                    .is_half = is_half(arguments, sequence),
                    .results = results});
}

void SpanAttention::clear(float* merged, int64_t rows) const {
  for (int64_t row = 0; row < rows; ++row) merged[row * result_stride_ + layout_.value_stride() + kTotalWeight] = 0;
}

// A sink is a result over one key whose value is zero.
void SpanAttention::begin(const Arguments& arguments, const QueryBlock& block, float* merged) const {
  const float* const sinks = sinks_of(arguments);
  if (sinks == nullptr) return clear(merged, block.tokens * sharing_);
  for (int64_t row = 0; row < block.tokens * sharing_; ++row) {
    float* const statistics = std::fill_n(merged + row * result_stride_, layout_.value_stride(), 0.0f);
    statistics[kLargestScore] = sinks[block.head * sharing_ + row % sharing_];
    statistics[kTotalWeight] = 1;
  }
}

void SpanAttention::finish(const Arguments& arguments, const QueryBlock& block, const float* merged) const {
  for_each_query(block, [&](int64_t row, int64_t, int64_t offset) {
    routines_.finish(merged + row * result_stride_, layout_.value_stride(), heads_.size,
                     arguments.output<float>() + offset);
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
    routines_.merge(results, block.tokens * sharing_, layout_.value_stride(), merged);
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
      attend_to_all_spans(arguments, {token, next - token, task / blocks}, slot);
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
  const int64_t block_floats = sharing_ * result_stride_;
  const auto block_at = [&](int64_t index) { return QueryBlock{index / layout_.heads, 1, index % layout_.heads}; };
  float* const results = scratch_.get(arguments, wave_results_);
  float* const merged = scratch_.get(arguments, wave_merged_);

  for (int64_t index = 0; index < blocks; ++index) begin(arguments, block_at(index), merged + index * block_floats);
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
    for (int64_t task = 0; task < blocks * wave; ++task) {
      routines_.merge(results + task * block_floats, sharing_, layout_.value_stride(),
                      merged + task / wave * block_floats);
    }
  }
  for (int64_t index = 0; index < blocks; ++index) finish(arguments, block_at(index), merged + index * block_floats);
}

}  // namespace nybble::cpu
