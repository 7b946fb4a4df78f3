// ONNX Runtime's GroupQueryAttention. Each sequence of the batch has a past of its own length, in a cache that may be
// longer, or that holds only the latest positions.
#include <algorithm>

#include "import/onnx/heads.h"

namespace nybble::onnx {
namespace {

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Call& call)
      : call_(call),
        builder_(call.builder()),
        window_(std::min(call.integer("local_window_size", -1), kLongestAxis)),
        evicts_(call.flag("sliding_window_cache")),
        heads_(read_heads()),
        totals_(for_each_sequence(kLastPositions) + 1.0),
        past_(past_lengths()) {}

  Values outputs() {
    refuse_exotic_options();
    if (call_.has_input(kQueryNorm) || call_.has_input(kKeyNorm)) normalise();
    if (call_.flag("do_rotary")) rotate();
    const Term keys = appended(kPastKey, heads_.keys);
    const Term values = appended(kPastValue, heads_.values);
    const Term scores = soft_capped(call_, scores_of(scaled_queries(call_, heads_.queries, true), keys));
    return {merge_heads(multiply_heads(shares(masked(scores)), values)).id(), present(keys).id(), present(values).id()};
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositionIds,
    kScoreBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryNorm,
    kKeyNorm,
    kQueryLengths
  };

  void refuse_exotic_options() const {
    const bool is_quantized = call_.text("k_quant_type", "NONE") != "NONE" ||
                              call_.text("v_quant_type", "NONE") != "NONE" || call_.flag("kv_cache_bit_width") ||
                              call_.has_input(kKeyScale) || call_.has_input(kValueScale);
    if (is_quantized) {
      fail(
          "a quantised cache (k_quant_type, v_quant_type, kv_cache_bit_width, k_scale, v_scale) is not supported. "
          "Export the model with a float cache.");
    }
    if (call_.flag("qk_output")) fail("qk_output is not supported. Export the model without it.");
    if (evicts_ && call_.has_input(kScoreBias))
      fail(
          "an attention_bias with sliding_window_cache is not supported. Export the model with a cache of full "
          "length.");
    if (evicts_ && window_ < 1) fail("sliding_window_cache needs a positive local_window_size.");
  }

  Heads read_heads() const {
    const int64_t count = call_.integer("num_heads");
    const int64_t shared = call_.integer("kv_num_heads");
    if (shared < 1 || count < shared || count > kLongestAxis) fail("it has {} heads and {} key heads.", count, shared);
    if (call_.has_input(kKey))
      return {split_heads(call_.term(kQuery, 3), count), split_heads(call_.term(kKey, 3), shared),
              split_heads(call_.term(kValue, 3), shared)};
    const Term all = split_heads(call_.term(kQuery, 3), count + 2 * shared);
    return {all.narrow(1, 0, count), all.narrow(1, count, shared), all.narrow(1, count + shared, shared)};
  }

  // As int64 [batch, 1, 1, 1].
  Term for_each_sequence(Input input) const {
    return call_.term(input).cast(DType::int64).reshape({heads_.queries.length(0), 1, 1, 1});
  }

  // A first prompt has none, though it may be padded.
  Term past_lengths() const {
    const Term rows =
        call_.has_input(kQueryLengths) ? for_each_sequence(kQueryLengths) : totals_.size(heads_.queries.length(2));
    return max(totals_ - rows, 0.0);
  }

  void normalise() {
    const float shared_epsilon = call_.real("qk_norm_epsilon", 1e-6f);
    const auto normalised = [&](const Term& heads, Input scale, const char* epsilon) {
      return heads.apply(Norm{/*rms=*/true, call_.real(epsilon, shared_epsilon)}, {call_.term(scale, 1)});
    };
    heads_.queries = normalised(heads_.queries, kQueryNorm, "q_norm_epsilon");
    heads_.keys = normalised(heads_.keys, kKeyNorm, "k_norm_epsilon");
  }

  void rotate() {
    const Term cosines = call_.term(kCosines, 2);
    Term places = call_.has_input(kPositionIds)
                      ? call_.term(kPositionIds, 2)
                      : past_.reshape({past_.length(0), 1}) + positions(builder_, heads_.queries.length(2), 1, 2);
    if (call_.has_input(kQueryLengths)) {
      // Padding may lie past the end of the tables.
      const Term rows = for_each_sequence(kQueryLengths).reshape({past_.length(0), 1});
      places = where(positions(builder_, places.length(1), 1, 2) < rows, places, 0.0);
    }
    for (Term* heads : {&heads_.queries, &heads_.keys}) {
      const Term own = places.narrow(1, 0, min(heads->length(2), places.length(1)));
      *heads = turned_heads(*heads, rotation_at(own, cosines, call_.term(kSines, 2), call_.flag("rotary_interleaved")));
    }
  }

  Dim capacity() const { return call_.term(kPastKey, 4).length(2); }

  // How many positions a cache has dropped when its sequence is this long. It drops all that it can, once it is full.
  Term evicted(const Term& lengths) const {
    builder_.assume().require(is_less(window_ - 1, capacity()), "its cache of {} is shorter than its window of {}.",
                              {{capacity()}, {window_}});
    const Term step = lengths.size(max(capacity() - window_ + 1, Dim(1)));
    return (max(lengths - lengths.size(capacity()), 0.0) + step - 1.0) / step * step;
  }

  // The cache's row for the first query's own key.
  Term first_row() const { return evicts_ ? past_ - evicted(past_) : past_; }

  // The cache with the new rows after each sequence's past, and zeros after them.
  Term appended(Input past, const Term& fresh) {
    if (!call_.has_input(past)) return fresh;
    const Term given = call_.term(past, 4);
    // A layer that shares another's cache has no rows of its own, and all that it is given count.
    const Term start = where(equal(past_.size(fresh.length(2)), 0.0), first_row() + (totals_ - past_), first_row());
    const Term kept = where(positions(builder_, given.length(2), 2, 4) < start, given, 0.0);
    const Term room =
        kept.resized(2, evicts_ ? given.length(2) + fresh.length(2) : max(total_length(), given.length(2)));
    return {builder_, call_.as("TensorScatter", {room.id(), fresh.id(), start.flatten().id()})[0]};
  }

  Dim total_length() {
    if (!total_) total_ = max(builder_.read_sizes(call_.term(kTotalLength).reshape({1}).id())[0], Dim(0));
    return *total_;
  }

  // What the next step gets of `rows`, which appended gave.
  Term present(const Term& rows) const {
    if (!evicts_) return rows;
    const Term row = positions(builder_, capacity(), 2, 4);
    const Term is_held = row < totals_ - evicted(totals_);
    const Term source = where(is_held, row + evicted(totals_) - evicted(past_), 0.0)
                            .expand({rows.length(0), rows.length(1), capacity(), 1});
    const Term head =
        positions(builder_, rows.length(0) * rows.length(1)).reshape({rows.length(0), rows.length(1), 1, 1});
    const Term table = rows.reshape({product(before_axis(rows.shape(), 3)), rows.length(3)});
    return where(is_held, table.gather(0, (head * head.size(rows.length(2)) + source).at(3, 0)), 0.0);
  }

  Term masked(const Term& scores) const {
    const Dims shape = scores.shape();
    ScoreBias bias;
    if (call_.flag("causal", true)) {
      bias.hide_later_keys(shape, first_row());
    } else {
      if (window_ >= 0) fail("it has a local_window_size, but is not causal.");
      bias.hide_unless(positions(builder_, shape[3], 3, 4) < totals_);
    }
    if (window_ >= 0) bias.hide_earlier_keys(shape, first_row(), window_ - 1);
    if (call_.has_input(kScoreBias)) bias.add(call_.term(kScoreBias, 4).resized(3, shape[3]));
    return bias.applied_to(scores);
  }

  // A sink is one more score, which has no value.
  Term shares(const Term& scores) const {
    if (!call_.has_input(kSinks) && call_.integer("smooth_softmax", 0) != 1) return scores.apply(Softmax{});
    const Dims one_each = chain({before_axis(scores.shape(), 3), {1}});
    const Term sinks = call_.has_input(kSinks) ? call_.term(kSinks).reshape({scores.length(1), 1, 1}).expand(one_each)
                                               : scores.filled(0, one_each);
    return joined(3, {scores, sinks}).apply(Softmax{}).narrow(3, 0, scores.length(3));
  }

  const Call& call_;
  Builder& builder_;
  int64_t window_;  // Unless negative, a row sees this many keys, its own included.
  bool evicts_;
  Heads heads_;
  Term totals_;  // Each sequence's length after this step,
  Term past_;    // and before it.
  std::optional<Dim> total_;
};

}  // namespace

Operators group_query_operators() {
  return {{"com.microsoft::GroupQueryAttention", [](const Call& call) { return GroupQueryAttention(call).outputs(); }}};
}

}  // namespace nybble::onnx
