#include "import/blocks/decoder.h"

#include <algorithm>

#include "base/error.h"
#include "formats/text.h"

namespace nybble::families {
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

const char* output_name(const Net& net) {
  if (net.is_gguf) return "output";
  return net.prefix() == "language_model.model." ? "language_model.lm_head" : "lm_head";
}

int64_t rope_switch_of(const Ropes& ropes) {
  const auto [first, last] = std::minmax(ropes.full.short_length, ropes.window.short_length);
  if (first != 0 && first != last)
    fail("its layer types change to long RoPE at different lengths, which is not supported. Choose another model.");
  return last;
}

}  // namespace

DecoderSizes read_llama_sizes(Net& net, const DecoderSizes& usual) {
  const Settings& settings = net.settings;
  settings.require_dense_decoder();
  net.find_prefix("norm.weight", {"model.", "language_model.model.", "model.language_model.", "language_model."});
  DecoderSizes sizes = {.vocabulary = settings.size("vocab_size", usual.vocabulary),
                        .context = settings.size("max_position_embeddings", usual.context),
                        .width = settings.size("hidden_size", usual.width),
                        .mlp_width = settings.size("intermediate_size", usual.mlp_width),
                        .layers = settings.size("num_hidden_layers", usual.layers, kMostLayers),
                        .heads = settings.size("num_attention_heads", usual.heads),
                        .epsilon = settings.amount("rms_norm_eps", usual.epsilon),
                        .is_tied = settings.flag("tie_word_embeddings", usual.is_tied)};
  sizes.key_heads = settings.key_heads(sizes.heads, usual.key_heads);
  sizes.head_size = settings.head_size(sizes.width, sizes.heads, usual.head_size);
  return sizes;
}

Mlp read_llama_mlp(const Net& net, const DecoderSizes& sizes) {
  return {sizes.mlp_width, net.settings.activation("hidden_act", "silu"), net.settings.flag("mlp_bias")};
}

Decoder::Decoder(Net& net, const DecoderSizes& sizes)
    : net_(net), sizes_(sizes), windows_(sizes.layers), output_(net.as_stored(output_name(net))) {
  if (sizes.heads % sizes.key_heads != 0) {
    fail("its {} attention heads cannot share {} key heads evenly. Correct the numbers, or download the model again.",
         sizes.heads, sizes.key_heads);
  }
  net.epsilon = static_cast<float>(sizes.epsilon);
  Builder& builder = net.builder;
  const Type rows = {DType::int32, {builder.new_length("rows", kUsualDecoderRows)}};
  inputs_ = {builder.input("tokens", rows),
             builder.input("positions", rows),
             builder.input("sequences", rows),
             builder.input("lengths", rows),
             builder.input("sources", rows),
             builder.input("wanted", {DType::int32, {builder.new_length("outputs", 1)}}),
             builder.input("embeddings", {DType::float32, {builder.new_length("embedded", 0), sizes.width}})};
}

// A tied checkpoint may keep the matrix under either name, or both.
Term Decoder::embed(const char* module, double scale) {
  const Module embedding = net_ / module;
  const auto weights_of = [&](const Module& table) { return table_weights(table, sizes_.vocabulary, sizes_.width); };
  const bool has_both = embedding.has("weight") && output_.has("weight");
  ValueId weights = kAbsent;
  if (has_both ? net_.checkpoint.drop_if_copy(output_.name() + ".weight", embedding.name() + ".weight")
               : sizes_.is_tied) {
    weights = output_weights_ = weights_of(output_.has("weight") && !has_both ? output_ : embedding);
  } else if (embedding.has("weight") && !has_both) {
    fail(
        "it has no tensor '{}.weight': it was saved without an output layer, as models that embed or classify are, and "
        "cannot generate text. Use a …ForCausalLM checkpoint, or if the embedding is meant to be that layer too, set "
        "tie_word_embeddings in config.json.",
        output_.name());
  } else {
    weights = weights_of(embedding);
    output_weights_ = weights_of(output_);
  }
  embedding.name_nodes();
  Term tokens = net_.term(net_.builder.add(Lookup{}, {inputs_[DecoderInfo::kTokens], weights}));
  if (scale != 1) tokens = tokens * scale;
  const ValueId candidates = net_.builder.add(Concat{0}, {tokens.id(), inputs_[DecoderInfo::kEmbeddings]});
  return net_.term(candidates).gather(0, net_.term(inputs_[DecoderInfo::kSources]));
}

Term Decoder::embed_positions(const char* module) {
  has_position_table_ = true;
  return exact_rows(net_ / module, {sizes_.context, sizes_.width}, net_.term(inputs_[DecoderInfo::kPositions]));
}

std::vector<DecoderLayer> Decoder::layers(const char* path) const {
  std::vector<DecoderLayer> layers;
  for (const Module& module : net_.numbered(path, sizes_.layers)) layers.push_back({module, std::ssize(layers)});
  return layers;
}

Rotation Decoder::rotation(bool has_window) {
  const bool is_apart = has_window && ropes_.window != ropes_.full;
  Rotation& rotation = is_apart ? window_rotation_ : rotation_;
  if (rotation.cosines == kAbsent && !ropes_.full.frequencies.empty()) {
    net_.builder.name_nodes(is_apart ? "window_rope" : "rope");
    rotation = add_rotation(net_.builder, is_apart ? ropes_.window : ropes_.full, inputs_[DecoderInfo::kPositions],
                            inputs_[DecoderInfo::kLengths]);
  }
  return rotation;
}

Term Decoder::norm_heads(const Module& module, const Term& x) const {
  const Term heads = x.reshape({x.length(0), x.length(1).value() / sizes_.head_size, sizes_.head_size});
  return rms_norm(module, heads).reshape(x.shape());
}

Term Decoder::attend(const DecoderLayer& layer, const Term& x, const SelfAttention& attention) {
  const Module module = layer / attention.module;
  const int64_t window = windows_[layer.index];
  const auto [cosines, sines] = attention.has_rope ? rotation(window != 0) : Rotation();
  auto [queries, keys, values] = project_qkv(module, attention.qkv, x, sizes_.heads * sizes_.head_size,
                                             sizes_.key_heads * sizes_.head_size, attention.has_qkv_bias);
  if (attention.norms_heads) {
    pass_over(net_.settings.config(), {"qk_norm", "use_qk_norm", "qk_layernorm"});
    queries = norm_heads(module / "q_norm", queries);
    keys = norm_heads(module / "k_norm", keys);
  }
  (layer / "attention").name_nodes();
  const float usual_scale = attention.scale.value_or(inverse_root(static_cast<double>(sizes_.head_size)));
  const CachedAttention op = {.heads = {.size = sizes_.head_size,
                                        .scale = net_.settings.score_scale(usual_scale),
                                        .softcap = attention.softcap,
                                        .turns_neighbours = ropes_.turns_neighbours},
                              .layer = layer.index,
                              .window = window};
  const ValueId mixed = net_.builder.add(op, {queries.id(), keys.id(), values.id(), cosines, sines,
                                              inputs_[DecoderInfo::kPositions], inputs_[DecoderInfo::kSequences]});
  return linear(module / attention.output, skip(layer, net_.term(mixed)), {sizes_.width, attention.has_output_bias});
}

Term Decoder::skip(const DecoderLayer& layer, const Term& x) {
  if (layer.index + 1 < sizes_.layers) return x;
  const std::string outer_name = net_.builder.node_name();
  (layer / "attention").name_nodes();
  const Term wanted = x.gather(0, net_.term(inputs_[DecoderInfo::kWanted]));
  net_.builder.name_nodes(outer_name);
  return wanted;
}

void Decoder::finish(const Term& x, float softcap) {
  const bool is_capped = softcap != 0;
  output_.name_nodes();
  ValueId bias = kAbsent;
  if (output_.expects("bias", false)) {
    const Term stored =
        net_.constant(net_.checkpoint.floats(output_.name() + ".bias", {sizes_.vocabulary}).to(DType::float32));
    bias = (is_capped ? stored * (1 / softcap) : stored).id();
  }
  const Conv op = {.activation = is_capped ? Elementwise{Function::tanh} : kNoActivation};
  const Term logits = net_.term(net_.builder.add(op, {x.id(), output_weights_, bias}));
  net_.builder.output("logits", (is_capped ? logits * softcap : logits).id());

  net_.checkpoint.refuse_unused(
      [](std::string_view name) { return is_beside_decoder(name); },
      "Choose a model without it, or if it belongs to an adapter, merge that into the weights.");
  net_.model.decoder = {
      .vocabulary = sizes_.vocabulary,
      .width = sizes_.width,
      .context = std::max(sizes_.context, ropes_.full.reach),
      .has_position_table = has_position_table_,
      .rope_switch = rope_switch_of(ropes_),
      .rereads_at_rope_switch = !ropes_.full.long_frequencies.empty() || !ropes_.window.long_frequencies.empty()};
}

}  // namespace nybble::families
