// Attention without a cache. Each batch entry's keys and values are laid out in scratch, as a cache's would be.
#include <algorithm>

#include "cpu/kernels/span_attention.h"

namespace nybble::cpu {
namespace {

class BatchAttention final : public SpanAttention {
 public:
  BatchAttention(const Problem& problem, const Target& target)
      : SpanAttention(problem, target),
        copy_(target.routines.rows.copy),
        op_(std::get<Attention>(problem.op)),
        length_(problem.inputs[Attention::kQueries].shape[1]),
        key_length_(problem.inputs[Attention::kKeys].shape[1]),
        storing_tiles_(tokens_ / length_ * layout_.heads * divide_up(key_length_, kKeyTile), kKeyTile * heads_.size / 2,
                       threads_),
        key_places_(scratch_.add_shared<TokenPlace>(keys_)),
        stored_(scratch_.add_shared<std::byte>(tokens_ / length_ * layout_.heads * head_bytes())) {
    has_biases_ = problem.has_input(Attention::kBias);
    if (has_biases_) bias_strides_ = broadcast_strides(problem.inputs[Attention::kBias].shape, 4);
  }

  void run(const Arguments& arguments) const override {
    place_in_batch(arguments);
    const bool are_keys_plain = pairs_ == 0 && arguments.input<uint8_t>(Attention::kKeyMask) == nullptr;
    are_keys_plain ? store_by_tiles(arguments) : store_by_tokens(arguments, scratch_.get(arguments, key_places_));
    attend_all(arguments);
  }

 private:
  int64_t head_bytes() const { return layout_.head_bytes(round_up(key_length_, kKeyTile)); }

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
      if (!op_.sees_all()) narrow_to_reach(arguments, entry);
    }
  }

  void narrow_to_reach(const Arguments& arguments, int32_t entry) const {
    const TokenPlace* const keys = scratch_.get(arguments, key_places_) + entry * key_length_;
    const auto count_of = [&](int64_t key) {
      return key >= 0 && key < key_length_ && keys[key].position != TokenPlace::kNowhere ? 1 : 0;
    };
    int32_t first = 0;
    int32_t end = 0;
    for (int64_t key = 0; key < std::min(op_.ahead, key_length_); ++key) end += count_of(key);
    for (int32_t i = 0; i < length_; ++i) {
      first += count_of(i - op_.behind - 1);
      end += count_of(i + op_.ahead);
      scratch_.get(arguments, places_)[entry * length_ + i] = {entry, i, first, end};
    }
  }

  void store_by_tiles(const Arguments& arguments) const {
    const int64_t tiles = divide_up(key_length_, kKeyTile);
    const int64_t width = layout_.heads * heads_.size;
    storing_tiles_.run([&](int64_t first, int64_t count, int) {
      for (int64_t index = first; index < first + count; ++index) {
        const int64_t position = index % tiles * kKeyTile;
        const int64_t head = index / tiles % layout_.heads;
        const auto entry = static_cast<int32_t>(index / tiles / layout_.heads);
        const int64_t keys = std::min(kKeyTile, key_length_ - position);
        const int64_t source = (entry * key_length_ + position) * width + head * heads_.size;
        const KvHead stored = span_of(arguments, entry, head, 0);
        copy_(sizeof(float), {heads_.size, keys, 1, width, kKeyTile, 1},
              arguments.inputs[Attention::kKeys] + source * sizeof(float),
              stored.keys + layout_.key_index(position, 0) * sizeof(float));
        for (int64_t key = 0; key < keys; ++key) {
          routines_.store_value(arguments.input<float>(Attention::kValues) + source + key * width, heads_.size,
                                layout_.value_stride(), false,
                                stored.values + layout_.value_index(position + key, 0) * sizeof(float));
        }
      }
    });
  }

  KvHead span_of(const Arguments& arguments, int32_t sequence, int64_t head, int64_t span) const override {
    std::byte* const keys = scratch_.get(arguments, stored_) + (sequence * layout_.heads + head) * head_bytes();
    std::byte* const values = keys + layout_.key_index(round_up(key_length_, kKeyTile), 0) * layout_.element_bytes();
    return {keys + layout_.key_index(span * kSpanKeys, 0) * layout_.element_bytes(),
            values + layout_.value_index(span * kSpanKeys, 0) * layout_.element_bytes()};
  }

  const float* biases_of(const Arguments& arguments, const TokenPlace& place, int64_t head) const override {
    return arguments.input<float>(Attention::kBias) + place.sequence * bias_strides_[0] + head * bias_strides_[1] +
           place.position * bias_strides_[2];
  }

  decltype(RowRoutines::copy) copy_;
  Shape bias_strides_;
  Attention op_;
  int64_t length_;  // Of each batch entry.
  int64_t key_length_;
  Ranges storing_tiles_;
  Scratch::Shared<TokenPlace> key_places_;
  Scratch::Shared<std::byte> stored_;
};

}  // namespace

LaunchPtr bind_attention(const Problem& problem, const Target& target) {
  return std::make_unique<BatchAttention>(problem, target);
}

}  // namespace nybble::cpu
