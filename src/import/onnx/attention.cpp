// ONNX's own attention and rotary embeddings, from products and a softmax.
#include "import/onnx/heads.h"

namespace nybble::onnx {
namespace {

// The inputs of ONNX's Attention.
enum AttentionInput : uint8_t { kQ, kK, kV, kMask, kPastKeys, kPastValues, kKeyCounts };

// Back to the form of the node's first input.
ValueId as_first_input(const Call& call, const Term& heads) {
  return (call.builder().rank(call.input_as_stored(0)) == 4 ? heads : merge_heads(heads)).id();
}

Term with_past(const Call& call, AttentionInput now, AttentionInput past) {
  const Term heads = split_heads(call.term(now), call.integer("kv_num_heads", 0));
  return call.has_input(past) ? joined(2, {call.term(past, 4), heads}) : heads;
}

// Keys past a short mask are hidden.
Term mask_as_bias(const Call& call, const Term& scores) {
  const Term mask = call.term(kMask);
  if (mask.rank() == 0) fail("its mask has no axes.");
  const Term bias = (mask.dtype() == DType::boolean ? where(mask, 0.0, -kInfinity) : mask).cast(scores.dtype());
  Pad pad = {Pad::Mode::constant, Dims(mask.rank(), 0), Dims(mask.rank(), 0)};
  pad.after.back() = max(scores.length(3) - mask.shape().back(), Dim(0));
  return pad.after.back() != 0 ? bias.apply(pad, {-kInfinity}) : bias;
}

// The rows' own keys follow the past keys, or else are the last of those that count.
ScoreBias score_bias(const Call& call, const Term& scores) {
  const Dims shape = scores.shape();
  const Term key = positions(call.builder(), shape[3], 3, 4);
  Term past = key.size(call.has_input(kPastKeys) ? call.term(kPastKeys).length(2) : 0);
  ScoreBias bias;
  if (call.has_input(kKeyCounts)) {
    const Term counts = call.term(kKeyCounts).reshape({shape[0], 1, 1, 1});
    bias.hide_unless(key < counts);
    if (!call.has_input(kPastKeys)) past = counts - key.size(shape[2]);
  }
  if (call.flag("is_causal")) bias.hide_later_keys(shape, past);
  if (const int64_t reach = call.integer("right_window_size", -1); reach >= 0) bias.hide_later_keys(shape, past, reach);
  if (const int64_t reach = call.integer("left_window_size", -1); reach >= 0)
    bias.hide_earlier_keys(shape, past, reach);
  if (call.has_input(kMask)) bias.add(mask_as_bias(call, scores));
  return bias;
}

// Gives y, the keys and values with their past, and the scores at one of four stages.
Values import_attention(const Call& call) {
  if (call.has_input(kPastKeys) != call.has_input(kPastValues))
    fail("it needs both past keys and past values, or neither.");
  const Term keys = with_past(call, kK, kPastKeys);
  const Term values = with_past(call, kV, kPastValues);
  const Term scores =
      scores_of(scaled_queries(call, split_heads(call.term(kQ), call.integer("q_num_heads", 0)), false), keys);
  const Term capped = soft_capped(call, scores);
  const ScoreBias bias = score_bias(call, capped);
  // Otherwise every row sees the first key.
  const bool may_hide_all =
      call.has_input(kMask) || call.has_input(kKeyCounts) || call.integer("left_window_size", -1) >= 0;
  const auto cleared = [&](const Term& rows) { return may_hide_all ? bias.without_blind_rows(rows) : rows; };
  const Term masked = bias.applied_to(capped);
  const Term shares = masked.apply(Softmax{});
  const std::vector stages = {scores, capped, masked, cleared(shares)};
  const int64_t stage = call.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages)) fail("its qk_matmul_output_mode {} is unknown.", stage);
  return {as_first_input(call, cleared(multiply_heads(shares, values))), keys.id(), values.id(), stages[stage].id()};
}

Values import_flex_attention(const Call& call) {
  const auto modified = [&](const char* attribute, const Term& x) {
    if (call.find(attribute, Attribute::Kind::graph) == nullptr) return x;
    Subgraph here(call.builder(), /*in_line=*/true);
    const Values outputs = call.import_subgraph(attribute, {&here}, {x.id()});
    if (outputs.size() != 1 || call.builder().rank(outputs[0]) != 4)
      fail("its {} must give one tensor like its input.", attribute);
    return Term(call.builder(), outputs[0]);
  };
  const Term scores = scores_of(scaled_queries(call, call.term(kQ, 4), false), call.term(kK, 4));
  const bool is_double = call.dtype("softmax_precision", scores.dtype()) == DType::float64;
  const Term shares = modified(
      "prob_mod", modified("score_mod", scores.cast(is_double ? DType::float64 : DType::float32)).apply(Softmax{}));
  return {multiply_heads(shares.cast(scores.dtype()), call.term(kV, 4)).id()};
}

Values import_rotary_embedding(const Call& call) {
  const auto table = [&](size_t input) {
    return call.has_input(3) ? call.term(input, 2).gather(0, call.term(3)) : call.term(input);
  };
  const Term heads = split_heads(call.term(0), call.integer("num_heads", 0));
  const int64_t listed = call.integer("rotary_embedding_dim", 0);
  return {as_first_input(call, turned_heads(heads, {table(1), table(2), listed != 0 ? listed : heads.length(3),
                                                    call.flag("interleaved")}))};
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", import_attention},
          {"RotaryEmbedding", import_rotary_embedding},
          {"ai.onnx.preview::FlexAttention", import_flex_attention}};
}

}  // namespace nybble::onnx
