// Attention whose spans are the pages of KV caches.
#include <algorithm>

#include "cpu/kernels/span_attention.h"

namespace nybble::cpu {
namespace {

class PagedAttention final : public SpanAttention {
 public:
  PagedAttention(const Problem& problem, const Target& target)
      : SpanAttention(problem, target), op_(std::get<CachedAttention>(problem.op)) {
    has_biases_ = problem.has_input(CachedAttention::kBiases);
    if (has_biases_) distances_ = problem.inputs[CachedAttention::kBiases].shape[1];
  }

  void run(const Arguments& arguments) const override {
    TokenPlace* const places = scratch_.get(arguments, places_);
    const auto* const ends = arguments.input<int32_t>(CachedAttention::kEnds);
    for (int64_t token = 0; token < tokens_; ++token) {
      const int32_t position = arguments.input<int32_t>(CachedAttention::kPositions)[token];
      const int64_t first = op_.window > 0 ? std::max<int64_t>(position + 1 - op_.window, 0) : 0;
      places[token] = {arguments.input<int32_t>(CachedAttention::kSequences)[token], position,
                       static_cast<int32_t>(first), ends != nullptr ? ends[token] : position + 1};
    }
    store_by_tokens(arguments, places);
    attend_all(arguments);
  }

 private:
  KvHead span_of(const Arguments& arguments, int32_t sequence, int64_t head, int64_t span) const override {
    return arguments.caches[sequence]->head(span, op_.layer, head);
  }

  const KvLayout& layout_of(const Arguments& arguments, int32_t sequence) const override {
    return arguments.caches[sequence]->layout().of_layer(op_.layer);
  }

  const float* sinks_of(const Arguments& arguments) const override {
    return arguments.input<float>(CachedAttention::kSinks);
  }

  const float* biases_of(const Arguments& arguments, const TokenPlace& place, int64_t head) const override {
    return arguments.input<float>(CachedAttention::kBiases) + (head + 1) * distances_ - 1 - place.position;
  }

  CachedAttention op_;
  int64_t distances_ = 0;
};

}  // namespace

LaunchPtr bind_cached_attention(const Problem& problem, const Target& target) {
  return std::make_unique<PagedAttention>(problem, target);
}

}  // namespace nybble::cpu
