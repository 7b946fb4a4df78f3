#include <algorithm>

#include "base/error.h"
#include "formats/text.h"
#include "import/language/decoder.h"

namespace nybble::language {
namespace {

constexpr int64_t kUsualDecoderRows = 1;

// Buffers that transformers recomputes, and parts that play no role in generating text.
bool is_beside_decoder(std::string_view name) {
  const auto is_in = [&](const char* part) { return contains(name, part); };
  return name.ends_with(".inv_freq") || name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
         name.starts_with("v.") || name.starts_with("mm.") ||
         std::ranges::any_of(std::array{"vision_tower.", "multi_modal_projector.", "v_head.", "multiple_choice_head."},
                             is_in);
}

class DecoderGraph {
 public:
  DecoderGraph(Builder& builder, const DecoderSpec& spec, Checkpoint& checkpoint)
      : builder_(builder),
        spec_(spec),
        names_(spec.names),
        checkpoint_(checkpoint),
        layers_(builder, checkpoint, spec.style) {}

  void build() {
    add_inputs();
    const auto [embedding, output] = outer_weights();
    ValueId x = embed(embedding);
    for (size_t index = 0; index < spec_.layers.size(); ++index) {
      const std::string prefix = fmt::format("{}{}.", names_.layers, index);
      ValueId mixed = attention(prefix, index, layers_.norm(prefix + names_.attention_norm, x));
      if (index + 1 == spec_.layers.size()) {
        // No later key or value depends on the other rows.
        mixed = builder_.add(Gather{0}, {mixed, wanted_});
        x = builder_.add(Gather{0}, {x, wanted_});
      }
      x = add_branch(prefix, {names_.attention_output, spec_.width, spec_.has_attention_output_bias},
                     names_.post_attention_norm, mixed, x);
      x = add_branch(prefix, {names_.down, spec_.width, spec_.has_mlp_bias}, names_.post_mlp_norm,
                     expand(prefix, layers_.norm(prefix + names_.mlp_norm, x)), x);
    }
    builder_.output("logits", logits(x, output));
  }

 private:
  void add_inputs() {
    const Type rows = {DType::int32, {builder_.new_length("rows", kUsualDecoderRows)}};
    tokens_ = builder_.input("tokens", rows);
    positions_ = builder_.input("positions", rows);
    sequences_ = builder_.input("sequences", rows);
    lengths_ = builder_.input("lengths", rows);
    wanted_ = builder_.input("wanted", {DType::int32, {builder_.new_length("outputs", 1)}});
  }

  // The embedding's and the output layer's. A tied checkpoint may keep the matrix under either name, or both.
  std::pair<ValueId, ValueId> outer_weights() {
    const auto weights = [&](const std::string& name) { return layers_.weights(name, spec_.vocabulary, spec_.width); };
    const std::string first = names_.embedding + ".weight";
    const std::string last = names_.output + ".weight";
    const bool has_both = checkpoint_.has(first) && checkpoint_.has(last);
    if (has_both ? checkpoint_.drop_if_copy(last, first) : spec_.is_tied) {
      const ValueId shared = weights(checkpoint_.has(last) && !has_both ? names_.output : names_.embedding);
      return {shared, shared};
    }
    if (checkpoint_.has(first) && !has_both) {
      fail(
          "it has no tensor '{}': it was saved without an output layer, as models that embed or classify are, and "
          "cannot generate text. Use a …ForCausalLM checkpoint, or if the embedding is meant to be that layer too, set "
          "tie_word_embeddings in config.json.",
          last);
    }
    return {weights(names_.embedding), weights(names_.output)};
  }

  ValueId times(ValueId x, float factor) {
    return factor == 1 ? x : builder_.apply(Function::multiply, {x, builder_.scalar(factor, DType::float32)});
  }

  ValueId embed(ValueId weights) {
    builder_.name_nodes(names_.embedding);
    const ValueId x = times(builder_.add(Lookup{}, {tokens_, weights}), spec_.embedding_scale);
    if (names_.positions.empty()) return x;
    return builder_.apply(Function::add,
                          {x, layers_.exact_rows(names_.positions, {spec_.context, spec_.width}, positions_)});
  }

  Rotation rotation(const DecoderLayer& layer) {
    if (!layer.has_rope) return {};
    const bool is_apart = layer.window != 0 && spec_.window_rope != spec_.rope;
    Rotation& rotation = is_apart ? window_rotation_ : rotation_;
    if (rotation.cosines == kAbsent) {
      builder_.name_nodes(is_apart ? "window_rope" : "rope");
      rotation = add_rotation(builder_, is_apart ? spec_.window_rope : spec_.rope, positions_, lengths_);
    }
    return rotation;
  }

  ValueId norm_heads(const std::string& name, ValueId x) {
    const Dims shape = builder_.shape(x);
    x = builder_.reshape(x, {shape[0], shape[1].value() / spec_.head_size, spec_.head_size});
    return builder_.reshape(layers_.norm(name, x), shape);
  }

  ValueId attention(const std::string& prefix, size_t index, ValueId x) {
    const DecoderLayer& layer = spec_.layers[index];
    const auto [cosines, sines] = rotation(layer);
    auto [queries, keys, values] = layers_.qkv(prefix, names_.qkv, x, spec_.heads * spec_.head_size,
                                               spec_.key_heads * spec_.head_size, spec_.has_qkv_bias);
    if (!names_.query_norm.empty()) {
      queries = norm_heads(prefix + names_.query_norm, queries);
      keys = norm_heads(prefix + names_.key_norm, keys);
    }
    builder_.name_nodes(prefix + "attention");
    const Attention op = {.head_size = spec_.head_size,
                          .scale = layer.scale,
                          .softcap = spec_.attention_softcap,
                          .window = layer.window,
                          .turns_neighbours = spec_.turns_neighbours,
                          .cache_layer = static_cast<int64_t>(index)};
    return builder_.add(op, {queries, keys, values, cosines, sines, positions_, sequences_, kAbsent});
  }

  // The first half of the MLP.
  ValueId expand(const std::string& prefix, ValueId x) {
    Linear up = {prefix + names_.up, spec_.mlp_width, spec_.has_mlp_bias};
    if (names_.gate.empty()) return layers_.linear(up, x, {.activation = spec_.activation});
    Linear gate = {prefix + names_.gate, spec_.mlp_width, spec_.has_mlp_bias};
    if (names_.gate == names_.up) {
      gate.stored_outputs = up.stored_outputs = 2 * spec_.mlp_width;
      up.first_output = spec_.mlp_width;
    }
    return layers_.linear(gate, x, {.activation = spec_.activation, .gate = layers_.linear(up, x)});
  }

  // residual + norm(layer(x)), where there may be no norm.
  ValueId add_branch(const std::string& prefix, Linear layer, const std::string& norm, ValueId x, ValueId residual) {
    layer.name.insert(0, prefix);
    if (norm.empty()) return layers_.linear(layer, x, {.residual = residual});
    return builder_.apply(Function::add, {layers_.norm(prefix + norm, layers_.linear(layer, x)), residual});
  }

  // A cap's divisor goes into the norm. In the weights, it would untie them.
  ValueId logits(ValueId x, ValueId weights) {
    const bool is_capped = spec_.logit_softcap != 0;
    const float cap = is_capped ? spec_.logit_softcap : 1;
    x = layers_.norm(names_.final_norm, x, 1 / cap);
    builder_.name_nodes(names_.output);
    ValueId bias = kAbsent;
    if (spec_.has_output_bias) {
      const Tensor stored = checkpoint_.floats(names_.output + ".bias", {spec_.vocabulary});
      bias = times(builder_.constant(stored.to(DType::float32)), 1 / cap);
    }
    const Conv op = {.activation = is_capped ? Elementwise{Function::tanh} : kNoActivation};
    return times(builder_.add(op, {x, weights, bias}), cap);
  }

  Builder& builder_;
  const DecoderSpec& spec_;
  const DecoderNames& names_;
  Checkpoint& checkpoint_;
  Layers layers_;
  ValueId tokens_ = kAbsent;
  ValueId positions_ = kAbsent;
  ValueId sequences_ = kAbsent;
  ValueId lengths_ = kAbsent;
  ValueId wanted_ = kAbsent;
  Rotation rotation_;
  Rotation window_rotation_;
};

int64_t rope_switch_of(const DecoderSpec& spec) {
  const auto of = [](const Rope& rope) { return rope.long_frequencies.empty() ? 0 : rope.short_length; };
  if (std::min(of(spec.rope), of(spec.window_rope)) != 0 && of(spec.rope) != of(spec.window_rope))
    fail("its layer types change to long RoPE at different lengths, which is not supported. Choose another model.");
  return std::max(of(spec.rope), of(spec.window_rope));
}

}  // namespace

DecoderInfo build_decoder(Builder& builder, const DecoderSpec& spec, Checkpoint& checkpoint) {
  if (spec.heads % spec.key_heads != 0) {
    fail("its {} attention heads cannot share {} key heads evenly. Correct the numbers, or download the model again.",
         spec.heads, spec.key_heads);
  }
  DecoderGraph(builder, spec, checkpoint).build();
  checkpoint.refuse_unused([](std::string_view name) { return is_beside_decoder(name); },
                           "Choose a model without it, or if it belongs to an adapter, merge that into the weights.");
  return {.vocabulary = spec.vocabulary,
          .context = std::max(spec.context, spec.rope.reach),
          .has_position_table = !spec.names.positions.empty(),
          .rope_switch = rope_switch_of(spec)};
}

}  // namespace nybble::language
