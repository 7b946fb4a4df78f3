// What both kinds of attention share, with RoPE. Keys are taken in spans that are aligned to their positions. Each span
// is worked out alone and the spans are merged in order, so the bits do not depend on how rows or spans are dealt to
// threads.
#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {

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

class SpanAttention : public Launch {
 public:
  int64_t scratch_bytes() const final { return scratch_.bytes(); }

 protected:
  SpanAttention(const Problem& problem, const Target& target);

  virtual KvHead span_of(const Arguments& arguments, int32_t sequence, int64_t head, int64_t span) const = 0;
  virtual const KvLayout& layout_of(const Arguments& /*arguments*/, int32_t /*sequence*/) const { return layout_; }
  virtual const float* sinks_of(const Arguments& /*arguments*/) const { return nullptr; }
  // From that of position 0 on, if the step has biases.
  virtual const float* biases_of(const Arguments& arguments, const TokenPlace& place, int64_t head) const = 0;

  // Turns the keys, and puts them and the values where `key_places` say.
  void store_by_tokens(const Arguments& arguments, const TokenPlace* key_places) const;
  // Once the keys are stored and `places_` is filled.
  void attend_all(const Arguments& arguments) const {
    splits_spans_ ? attend_by_spans(arguments) : attend_by_blocks(arguments);
  }

  const AttentionRoutines& routines_;
  AttentionHeads heads_;
  int threads_;
  int64_t width_;
  int64_t tokens_;
  int64_t keys_;
  int64_t pairs_;
  KvLayout layout_;  // That of a cache too, but for its type.
  bool has_biases_ = false;
  Scratch scratch_;
  Scratch::Shared<TokenPlace> places_;

 private:
  // Some neighbouring tokens of one sequence, with some query heads of one key head.
  struct QueryBlock {
    int64_t first_token;
    int64_t tokens;
    int64_t first_head;
    int64_t heads;

    int64_t rows() const { return tokens * heads; }
  };

  int64_t all_results() const { return tokens_ * layout_.heads * sharing_ * result_stride_; }
  const TokenPlace& place_of(const Arguments& arguments, int64_t token) const {
    return scratch_.get(arguments, places_)[token];
  }
  Rope rope_of(const Arguments& arguments, int64_t token) const;
  // Gives whether the cache's type could hold them.
  bool store(const Arguments& arguments, const TokenPlace& place, int64_t token, int64_t head, int slot) const;
  const KvLayout& layout_of_block(const Arguments& arguments, const QueryBlock& block) const {
    return layout_of(arguments, place_of(arguments, block.first_token).sequence);
  }
  // y is as long as a value's stride.
  void turn_and_fill_up(const float* x, const Rope& rope, float gain, float* y) const;
  // Calls visit(row of the block, token, query head).
  template <class Visit>
  void for_each_query(const QueryBlock& block, const Visit& visit) const;
  void turn_queries(const Arguments& arguments, const QueryBlock& block, int slot) const;
  void attend(const Arguments& arguments, const QueryBlock& block, int64_t span, int slot, float* results) const;
  void clear(float* merged, int64_t rows) const;
  void begin(const Arguments& arguments, const QueryBlock& block, float* merged) const;
  void finish(const Arguments& arguments, const QueryBlock& block, float* merged) const;
  void attend_to_all_spans(const Arguments& arguments, const QueryBlock& block, int slot) const;
  void attend_by_blocks(const Arguments& arguments) const;
  void attend_by_spans(const Arguments& arguments) const;
  void attend_by_heads(const Arguments& arguments, int threads) const;

  int64_t sharing_;        // The query heads of one key head.
  int64_t result_stride_;  // Also of the queries.
  bool splits_spans_;
  int64_t block_tokens_;
  Ranges storing_;
  Scratch::Shared<float> wave_results_;
  Scratch::Shared<float> wave_merged_;
  Scratch::Private<float> queries_;
  Scratch::Private<KeyRange> visible_;
  Scratch::Private<const float*> biases_;
  Scratch::Private<float> results_;
  Scratch::Private<float> merged_;
};

}  // namespace nybble::cpu
