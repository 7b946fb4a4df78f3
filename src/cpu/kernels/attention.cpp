// Fused RoPE, caching and attention. Keys are taken in spans that are aligned to their positions. Each span is worked
// out alone and the spans are merged in order, so the bits do not depend on how rows or spans are dealt to threads.
#include <algorithm>
#include <atomic>

#include "base/half_overflow.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

static_assert(kSpanKeys == kPagePositions && kKeysPerTile == kKeyTile);

// The query rows that share each pass over a span.
constexpr int64_t kQueriesPerTask = 48;
// With too few rows to go round, threads take spans instead, this many of each row at a time.
constexpr int64_t kSpansPerWave = 32;
// Below this many multiply-adds, a few rows are done sooner by one thread.
constexpr int64_t kLeastSharedProducts = 30'000;

// Where a token's key and value go, and which keys it sees.
struct TokenPlace {
  static constexpr int32_t kNowhere = -1;

  int32_t sequence;
  int32_t position;
  int32_t first_visible;
  int32_t end_visible;

  int64_t first_span() const { return first_visible / kSpanKeys; }
  int64_t end_span() const { return divide_up(end_visible, kSpanKeys); }
};

// Some neighbouring tokens of one sequence, with the query heads of one key head.
struct QueryBlock {
  int64_t first_token;
  int64_t tokens;
  int64_t head;
};

class FusedAttention final : public Launch {
 public:
  FusedAttention(const Problem& problem, const Target& target)
      : routines_(target.routines.attention),
        copy_(target.routines.rows.copy),
        op_(std::get<Attention>(problem.op)),
        threads_(problem.threads),
        width_(problem.inputs[Attention::kQueries].shape.back()),
        tokens_(problem.inputs[Attention::kQueries].size / width_),
        length_(op_.has_cache() ? 0 : problem.inputs[Attention::kQueries].shape[1]),
        keys_(problem.inputs[Attention::kKeys].span_size(0, problem.inputs[Attention::kKeys].shape.size() - 1)),
        key_length_(op_.has_cache() ? 0 : problem.inputs[Attention::kKeys].shape[1]),
        bias_strides_(problem.has_input(Attention::kBias) ? broadcast_strides(problem.inputs[Attention::kBias].shape, 4)
                                                          : Shape()),
        pairs_(problem.has_input(Attention::kCosines) ? problem.inputs[Attention::kCosines].shape.back() : 0),
        layout_{1, problem.inputs[Attention::kKeys].shape.back() / op_.head_size, op_.head_size},
        sharing_(width_ / op_.head_size / layout_.heads),
        result_stride_(layout_.value_stride() + kStatisticsFloats),
        splits_spans_(threads_ > 1 && tokens_ * layout_.heads < int64_t{4} * threads_),
        block_tokens_(std::clamp<int64_t>(tokens_ * layout_.heads / (int64_t{4} * threads_), 1,
                                          divide_up(kQueriesPerTask, sharing_))),
        storing_(keys_ * layout_.heads, 4 * op_.head_size, threads_),
        storing_tiles_(op_.has_cache() ? 0 : tokens_ / length_ * layout_.heads * divide_up(key_length_, kKeyTile),
                       kKeyTile * op_.head_size / 2, threads_),
        scratch_(threads_),
        places_(scratch_.add_shared<TokenPlace>(tokens_)),
        key_places_(op_.has_cache() ? places_ : scratch_.add_shared<TokenPlace>(keys_)),
        own_cache_(
            scratch_.add_shared<std::byte>(op_.has_cache() ? 0 : tokens_ / length_ * layout_.heads * own_head_bytes())),
        wave_results_(scratch_.add_shared<float>(splits_spans_ ? all_results() * kSpansPerWave : 0)),
        wave_merged_(scratch_.add_shared<float>(splits_spans_ ? all_results() : 0)),
        queries_(scratch_.add_private<float>(block_tokens_ * sharing_ * op_.head_size)),
        visible_(scratch_.add_private<KeyRange>(block_tokens_ * sharing_)),
        biases_(scratch_.add_private<const float*>(block_tokens_ * sharing_)),
        results_(scratch_.add_private<float>(block_tokens_ * sharing_ * result_stride_)),
        merged_(scratch_.add_private<float>(block_tokens_ * sharing_ * result_stride_)) {}

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    op_.has_cache() ? place_in_caches(arguments) : place_in_batch(arguments);
    const bool are_keys_plain =
        !op_.has_cache() && pairs_ == 0 && arguments.input<uint8_t>(Attention::kKeyMask) == nullptr;
    are_keys_plain ? store_by_tiles(arguments) : store_by_tokens(arguments);
    splits_spans_ ? attend_by_spans(arguments) : attend_by_blocks(arguments);
  }

 private:
  void store_by_tiles(const Arguments& arguments) const {
    const int64_t tiles = divide_up(key_length_, kKeyTile);
    const int64_t width = layout_.heads * op_.head_size;
    storing_tiles_.run([&](int64_t first, int64_t count, int) {
      for (int64_t index = first; index < first + count; ++index) {
        const int64_t position = index % tiles * kKeyTile;
        const int64_t head = index / tiles % layout_.heads;
        const auto entry = static_cast<int32_t>(index / tiles / layout_.heads);
        const int64_t keys = std::min(kKeyTile, key_length_ - position);
        const int64_t source = (entry * key_length_ + position) * width + head * op_.head_size;
        const KvHead stored = span_of(arguments, entry, head, 0);
        copy_(sizeof(float), {op_.head_size, keys, 1, width, kKeyTile, 1},
              arguments.inputs[Attention::kKeys] + source * sizeof(float),
              stored.keys + layout_.key_index(position, 0) * sizeof(float));
        for (int64_t key = 0; key < keys; ++key) {
          routines_.store_value(arguments.input<float>(Attention::kValues) + source + key * width, op_.head_size,
                                layout_.value_stride(), false,
                                stored.values + layout_.value_index(position + key, 0) * sizeof(float));
        }
      }
    });
  }

  void store_by_tokens(const Arguments& arguments) const {
    std::atomic<bool> overflows = false;
    storing_.run([&](int64_t first, int64_t count, int slot) {
      // By head first, so that no two threads write neighbouring columns of a tile of keys.
      for (int64_t index = first; index < first + count; ++index) {
        if (!store(arguments, index % keys_, index / keys_, slot)) overflows.store(true, std::memory_order_relaxed);
      }
    });
    if (overflows) fail_half_overflow("a key or value");
  }

  int64_t own_head_bytes() const { return layout_.head_bytes(round_up(key_length_, kKeyTile)); }
  int64_t all_results() const { return tokens_ * layout_.heads * sharing_ * result_stride_; }
  const TokenPlace& place_of(const Arguments& arguments, int64_t token) const {
    return scratch_.get(arguments, places_)[token];
  }

  void place_in_caches(const Arguments& arguments) const {
    for (int64_t token = 0; token < tokens_; ++token) {
      const int32_t position = arguments.input<int32_t>(Attention::kPositions)[token];
      const int64_t first = op_.window > 0 ? std::max<int64_t>(position + 1 - op_.window, 0) : 0;
      scratch_.get(arguments, places_)[token] = {arguments.input<int32_t>(Attention::kSequences)[token], position,
                                                 static_cast<int32_t>(first), position + 1};
    }
  }

  // Masked keys are left out and the others close up, so padding changes no bit of a result.
  void place_in_batch(const Arguments& arguments) const {
    const auto* const mask = arguments.input<uint8_t>(Attention::kKeyMask);
    for (int32_t entry = 0; entry < tokens_ / length_; ++entry) {
      int32_t keys = 0;
      for (int64_t key = entry * key_length_; key < (entry + 1) * key_length_; ++key) {
        const bool is_seen = mask == nullptr || mask[key] != 0;
        scratch_.get(arguments, key_places_)[key] = {entry, is_seen ? keys++ : TokenPlace::kNowhere, 0, 0};
      }
      for (int32_t i = 0; i < length_; ++i) scratch_.get(arguments, places_)[entry * length_ + i] = {entry, i, 0, keys};
    }
  }

  bool is_half(const Arguments& arguments, int32_t sequence) const {
    return op_.has_cache() && arguments.caches[sequence]->layout().of_layer(op_.cache_layer).dtype == DType::float16;
  }

  KvHead span_of(const Arguments& arguments, int32_t sequence, int64_t head, int64_t span) const {
    if (op_.has_cache()) return arguments.caches[sequence]->head(span, op_.cache_layer, head);
    std::byte* const keys = scratch_.get(arguments, own_cache_) + (sequence * layout_.heads + head) * own_head_bytes();
    std::byte* const values = keys + layout_.key_index(round_up(key_length_, kKeyTile), 0) * layout_.element_bytes();
    return {keys + layout_.key_index(span * kSpanKeys, 0) * layout_.element_bytes(),
            values + layout_.value_index(span * kSpanKeys, 0) * layout_.element_bytes()};
  }

  Rope rope_of(const Arguments& arguments, int64_t token) const {
    if (pairs_ == 0) return {};
    return {arguments.input<float>(Attention::kCosines) + token * pairs_,
            arguments.input<float>(Attention::kSines) + token * pairs_, pairs_, op_.turns_neighbours};
  }

  // Gives whether the cache's type could hold them.
  bool store(const Arguments& arguments, int64_t token, int64_t head, int slot) const {
    const TokenPlace& place = scratch_.get(arguments, key_places_)[token];
    if (place.position == TokenPlace::kNowhere) return true;
    const int64_t source = (token * layout_.heads + head) * op_.head_size;
    float* const key = scratch_.get(arguments, queries_, slot);
    routines_.turn(arguments.input<float>(Attention::kKeys) + source, rope_of(arguments, token), op_.head_size, 1, key);

    const KvHead span = span_of(arguments, place.sequence, head, place.position / kSpanKeys);
    const int64_t position = place.position % kSpanKeys;
    const bool half = is_half(arguments, place.sequence);
    const int64_t bytes = half ? 2 : 4;
    const bool key_fits =
        routines_.store_key(key, op_.head_size, half, span.keys + layout_.key_index(position, 0) * bytes);
    const bool value_fits =
        routines_.store_value(arguments.input<float>(Attention::kValues) + source, op_.head_size,
                              layout_.value_stride(), half, span.values + layout_.value_index(position, 0) * bytes);
    return key_fits && value_fits;
  }

  // Calls visit(row of the block, token, offset in q and y).
  template <class Visit>
  void for_each_query(const QueryBlock& block, const Visit& visit) const {
    int64_t row = 0;
    for (int64_t token = block.first_token; token < block.first_token + block.tokens; ++token) {
      for (int64_t head = block.head * sharing_; head < (block.head + 1) * sharing_; ++head)
        visit(row++, token, token * width_ + head * op_.head_size);
    }
  }

  void turn_queries(const Arguments& arguments, const QueryBlock& block, int slot) const {
    float* const queries = scratch_.get(arguments, queries_, slot);
    for_each_query(block, [&](int64_t row, int64_t token, int64_t offset) {
      routines_.turn(arguments.input<float>(Attention::kQueries) + offset, rope_of(arguments, token), op_.head_size,
                     op_.scale, queries + row * op_.head_size);
    });
  }

  void attend(const Arguments& arguments, const QueryBlock& block, int64_t span, int slot, float* results) const {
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
                      .head_size = op_.head_size,
                      .value_stride = layout_.value_stride(),
                      .softcap = op_.softcap,
                      .queries = scratch_.get(arguments, queries_, slot),
                      .visible = visible,
                      .biases = biases,
                      .keys = stored.keys,
                      .values = stored.values,
                      .is_half = is_half(arguments, sequence),
                      .results = results});
  }

  void clear(float* merged, int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row) merged[row * result_stride_ + layout_.value_stride() + kTotalWeight] = 0;
  }

  void finish(const Arguments& arguments, const QueryBlock& block, const float* merged) const {
    for_each_query(block, [&](int64_t row, int64_t, int64_t offset) {
      routines_.finish(merged + row * result_stride_, layout_.value_stride(), op_.head_size,
                       arguments.output<float>() + offset);
    });
  }

  void attend_to_all_spans(const Arguments& arguments, const QueryBlock& block, int slot) const {
    float* const results = scratch_.get(arguments, results_, slot);
    float* const merged = scratch_.get(arguments, merged_, slot);
    turn_queries(arguments, block, slot);
    clear(merged, block.tokens * sharing_);
    const int64_t end_span = place_of(arguments, block.first_token + block.tokens - 1).end_span();
    for (int64_t span = place_of(arguments, block.first_token).first_span(); span < end_span; ++span) {
      attend(arguments, block, span, slot, results);
      routines_.merge(results, block.tokens * sharing_, layout_.value_stride(), merged);
    }
    finish(arguments, block, merged);
  }

  void attend_by_blocks(const Arguments& arguments) const {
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

  void attend_by_spans(const Arguments& arguments) const {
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

    clear(merged, blocks * sharing_);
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

  const AttentionRoutines& routines_;
  decltype(RowRoutines::copy) copy_;
  Attention op_;
  int threads_;
  int64_t width_;
  int64_t tokens_;
  int64_t length_;  // Of each batch entry, when there is no cache.
  int64_t keys_;
  int64_t key_length_;
  Shape bias_strides_;  // Empty without a bias.
  int64_t pairs_;
  KvLayout layout_;  // That of a cache too, but for its type.
  int64_t sharing_;  // The query heads of one key head.
  int64_t result_stride_;
  bool splits_spans_;
  int64_t block_tokens_;
  Ranges storing_;
  Ranges storing_tiles_;
  Scratch scratch_;
  Scratch::Shared<TokenPlace> places_;
  Scratch::Shared<TokenPlace> key_places_;
  Scratch::Shared<std::byte> own_cache_;
  Scratch::Shared<float> wave_results_;
  Scratch::Shared<float> wave_merged_;
  Scratch::Private<float> queries_;
  Scratch::Private<KeyRange> visible_;
  Scratch::Private<const float*> biases_;
  Scratch::Private<float> results_;
  Scratch::Private<float> merged_;
};

}  // namespace

LaunchPtr bind_attention(const Problem& problem, const Target& target) {
  return std::make_unique<FusedAttention>(problem, target);
}

}  // namespace nybble::cpu
