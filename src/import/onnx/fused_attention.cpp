// ONNX Runtime's attention operators, other than GroupQueryAttention.
#include "import/onnx/heads.h"
#include "import/onnx/quantization.h"

namespace nybble::onnx {
namespace {

constexpr size_t kNoSuchInput = SIZE_MAX;

// It holds lengths, or ends and then starts, or a flag for each key, or one for each query and key.
Term seen_keys(const Term& mask, const Dims& scores) {
  if (mask.rank() == 2) return (0.0 < mask).with_axis(1).with_axis(1);
  if (mask.rank() == 3) return (0.0 < mask).with_axis(1);
  if (mask.rank() != 1)
    fail("a mask of shape {} is not supported. Export it with one to three axes.", dims_text(mask.shape()));
  const Dim& batch = scores[0];
  mask.builder().assume().require(max(is_equal(mask.length(0), batch), is_equal(mask.length(0), 2 * batch)),
                                  "the mask {} does not suit the scores {}.", {mask.shape(), scores});
  const Term bounds = mask.cast(DType::int64).resized(0, 2 * batch).reshape({2, batch, 1, 1, 1});
  const Term key = positions(mask.builder(), scores[3], 3, 4);
  return both(key < bounds.at(0, 0), bounds.at(0, 1) <= key);
}

struct Attended {
  ValueId y;
  ValueId scores;  // As the softmax takes them.
};

// The keys and values include their past.
Attended attend(const Call& call, const Heads& heads, size_t mask_input, size_t bias_input) {
  for (const char* option : {"past_present_share_buffer", "do_rotary"}) {
    if (call.flag(option)) fail("{} is not supported here. Export the model without it.", option);
  }
  const Term scores = scores_of(scaled_queries(call, heads.queries, true), heads.keys);
  const Dims shape = scores.shape();
  ScoreBias bias;
  if (call.has_input(mask_input))
    bias.hide_unless(seen_keys(call.term(mask_input), shape), call.real("mask_filter_value", -10000));
  if (call.flag("unidirectional")) bias.hide_later_keys(shape, positions(call.builder(), 0).size(shape[3] - shape[2]));
  if (call.has_input(bias_input)) bias.add(call.term(bias_input, 4));
  const Term masked = bias.applied_to(scores);
  return {merge_heads(multiply_heads(masked.apply(Softmax{}), heads.values)).id(), masked.id()};
}

// `projected` has the queries, keys and values side by side. Gives y, and the keys and values with their past.
Values attend_projected(const Call& call, const Term& projected, size_t mask_input, size_t past_input,
                        size_t bias_input) {
  if (projected.rank() != 3) fail("its input must have three axes.");
  Dims widths = to_dims(call.integers("qkv_hidden_sizes").value_or(Shape()));
  if (widths.empty()) widths.assign(3, floor_div(projected.length(2), 3));
  if (widths.size() != 3) fail("its qkv_hidden_sizes must be three numbers.");
  const auto part = [&](const Dim& start, const Dim& width) {
    return split_heads(projected.part(2, start, width), call.integer("num_heads"));
  };
  Heads heads = {part(0, widths[0]), part(widths[0], widths[1]), part(widths[0] + widths[1], widths[2])};
  if (call.has_input(past_input)) {
    heads.keys = joined(2, {call.term(past_input, 5).at(0, 0), heads.keys});
    heads.values = joined(2, {call.term(past_input).at(0, 1), heads.values});
  }
  Values outputs = {attend(call, heads, mask_input, bias_input).y};
  if (call.has_output(1)) outputs.push_back(joined(0, {heads.keys.with_axis(0), heads.values.with_axis(0)}).id());
  return outputs;
}

Values import_projected_attention(const Call& call) {
  const Term projected = layer_product(call, {call.term(0)}, call.term(1));
  return attend_projected(call, call.has_input(2) ? projected + call.term(2) : projected, 3, 4, 5);
}

Values import_quantized_attention(const Call& call) {
  const LayerInput x = on_given_grid(call, call.input(0), levels_at(call, 3, 6));
  const Term projected = layer_product(call, x, dequantized(call, call.input(1), levels_at(call, 4, 7, -1)));
  return attend_projected(call, projected + call.term(2), 5, 8, kNoSuchInput);
}

// Five axes are [batch, length, heads, which, size].
Heads given_heads(const Call& call) {
  const auto unpacked = [&](size_t input, int64_t which) { return call.term(input, 5).at(3, which).move_axis(2, 1); };
  const auto heads = [&](size_t input) { return split_heads(call.term(input), call.integer("num_heads")); };
  if (!call.has_input(1)) return {unpacked(0, 0), unpacked(0, 1), unpacked(0, 2)};
  if (!call.has_input(2)) return {heads(0), unpacked(1, 0), unpacked(1, 1)};
  return {heads(0), heads(1), heads(2)};
}

Values import_multi_head_attention(const Call& call) {
  enum Input : uint8_t { kBias = 3, kKeyMask, kScoreBias, kPastKey, kPastValue, kPastLength, kBeams };
  if (call.has_input(kPastLength) || call.has_input(kBeams)) {
    fail(
        "past_sequence_length and cache_indirection are not supported. Export the model without a buffer that past and "
        "present share.");
  }
  Heads heads = given_heads(call);
  if (call.has_input(kBias)) {
    Dim start = 0;
    // Keys and values that come as heads have theirs already.
    const bool has_ready_keys = call.has_input(1) && call.term(1).rank() == 4;
    for (Term* part : {&heads.queries, &heads.keys, &heads.values}) {
      const Dims shape = {part->length(1), 1, part->length(3)};
      if (part == &heads.queries || !has_ready_keys)
        *part = *part + call.term(kBias, 1).part(0, start, product(shape)).reshape(shape);
      start = start + product(shape);
    }
  }
  if (call.has_input(kPastKey)) {
    heads.keys = joined(2, {call.term(kPastKey, 4), heads.keys});
    heads.values = joined(2, {call.term(kPastValue, 4), heads.values});
  }
  const Attended attended = attend(call, heads, kKeyMask, kScoreBias);
  return {attended.y, heads.keys.id(), heads.values.id(), attended.scores};
}

// Position ids of one element are the first of a run.
Values import_microsoft_rotary(const Call& call) {
  const Term x = call.term(0);
  const Term cosines = call.term(2, 2);
  int64_t count = call.integer("num_heads", 0);
  if (count == 0 && x.rank() == 3) {
    const Dim implied = floor_div(x.length(2), max(2 * cosines.length(1), Dim(1)));
    if (!implied.is_constant()) fail("it needs num_heads, or heads of a fixed size.");
    count = implied.value();
  }
  const Term heads = split_heads(x, count);
  Term places = call.term(1).cast(DType::int64);
  if (places.rank() < 2) places = places.reshape({}) + positions(call.builder(), heads.length(2), 1, 2);
  Rotation rotation = rotation_at(places, cosines, call.term(3, 2), call.flag("interleaved"));
  const int64_t listed = call.integer("rotary_embedding_dim", 0);
  rotation.turned = listed != 0 ? listed : heads.length(3);
  const Term y = turned_heads(heads, rotation);
  return {(x.rank() == 4 ? y : merge_heads(y)).id()};
}

}  // namespace

Operators fused_attention_operators() {
  return {
      {"com.microsoft::Attention", import_projected_attention},
      {"com.microsoft::MultiHeadAttention", import_multi_head_attention},
      {"com.microsoft::QAttention", import_quantized_attention},
      {"com.microsoft::RotaryEmbedding", import_microsoft_rotary},
  };
}

}  // namespace nybble::onnx
