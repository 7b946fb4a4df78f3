// Gemma 4. Its layers without a window have larger heads. The small models add an embedding for each layer, and their
// last layers read the keys of earlier ones. The mixture has experts beside each MLP.
#include "base/error.h"
#include "import/blocks/decoder.h"
#include "import/blocks/experts.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// config.json gives the heads of the layers without a window in one of two spellings, and the tensors say the same.
void pass_over_layer_sizes(const Json& config) {
  pass_over(config, {"global_head_dim", "num_global_key_value_heads", "attention_k_eq_v", "enable_moe_block"});
  const std::optional<Json> layers = config.find("per_layer_config");
  if (!layers) return;
  for (const auto& [number, layer] : layers->members()) {
    pass_over(layer, {"head_dim", "num_key_value_heads"});
    refuse_settings(layer.unread([](std::string_view) { return false; }), "config.json key", kDecoderRemedy);
  }
}

class Gemma4 {
 public:
  Gemma4(Net& net, const DecoderSizes& sizes, int64_t usual_window)
      : net_(net),
        decoder_(net, sizes),
        mlp_{.activation = net.settings.activation("hidden_activation", "gelu_pytorch_tanh")},
        has_bias_(net.settings.flag("attention_bias")),
        storing_layers_(sizes.layers - net.settings.count("num_kv_shared_layers", 0, sizes.layers - 1)),
        routing_{net.settings.count("num_experts", 0, kMostLayers), net.settings.count("top_k_experts", 0)} {
    constexpr const char* kUsualRope = R"({"sliding_attention": {},
        "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}})";
    pass_over_layer_sizes(net.settings.config());
    decoder_.read_windows({.window = usual_window, .period = 6});
    decoder_.open_last_window();
    decoder_.end_state_at(storing_layers_ - 1);
    full_head_size_ = head_size_of((decoder_.layers().back() / "self_attn.q_proj").rows(), sizes.heads);
    decoder_.read_rope(
        {.theta = 1'000'000, .window_theta = 10'000, .full_head_size = full_head_size_, .parameters = kUsualRope});
  }

  void build() {
    Term x = decoder_.embed("embed_tokens", std::sqrt(decoder_.sizes().width));
    const std::optional<Term> extras = embed_for_each_layer(x);
    for (const DecoderLayer& layer : decoder_.layers()) {
      const Term mixed = attend(layer, rms_norm(layer / "input_layernorm", x));
      x = rms_norm(layer / "post_attention_layernorm", mixed) + decoder_.skip(layer, x);
      x = rms_norm(layer / "post_feedforward_layernorm", feed_forward(layer, x)) + x;
      if (extras) x = take_in(layer, x, decoder_.rows_after(layer, *extras).at(1, layer.index)) + x;
      x = x * net_.constant(parameter(layer / "layer_scalar", 1));
    }
    decoder_.norm_and_finish(net_ / "norm", x, {.softcap = net_.settings.amount("final_logit_softcapping", 0)});
  }

 private:
  // [rows, layers, size]
  std::optional<Term> embed_for_each_layer(const Term& x) {
    const Module projection = net_ / "per_layer_model_projection";
    if (!projection.has("weight")) return std::nullopt;
    const Module table = net_ / "embed_tokens_per_layer";
    const int64_t size = head_size_of(projection.rows(), decoder_.sizes().layers);
    const Term projected = split_heads(stored_linear(projection, x) * (1 / std::sqrt(width_of(x))), size);
    const Term looked_up = split_heads(decoder_.look_up_tokens(table, table.rows(), projection.rows()), size);
    return (rms_norm(net_ / "per_layer_projection_norm", projected) + looked_up * std::sqrt(size)) * std::sqrt(0.5);
  }

  Term take_in(const DecoderLayer& layer, const Term& x, const Term& extra) const {
    const Term gated = linear(layer / "per_layer_input_gate", x, {width_of(extra), false, mlp_.activation, extra});
    return rms_norm(layer / "post_per_layer_input_norm",
                    linear(layer / "per_layer_projection", gated, {width_of(x), false}));
  }

  // The last that stores keys of the same kind.
  int64_t source_of(const DecoderLayer& layer) const {
    for (int64_t source = storing_layers_; source-- > 0;) {
      if (decoder_.has_window(source) == decoder_.has_window(layer.index)) return source;
    }
    fail("layer {} shares keys that no layer of its kind stores. Correct num_kv_shared_layers.", layer.index);
  }

  Term attend(const DecoderLayer& layer, const Term& x) {
    const Module module = layer / "self_attn";
    const int64_t size = decoder_.has_window(layer.index) ? decoder_.sizes().head_size : full_head_size_;
    const Scoring scoring = {.head_size = size, .scale = 1};
    const Term queries =
        norm_heads(module / "q_norm", linear(module / "q_proj", x, {decoder_.sizes().heads * size, has_bias_}), size);
    const auto output = [&](const Term& mixed) { return linear(module / "o_proj", mixed, {width_of(x), has_bias_}); };
    if (layer.index >= storing_layers_) {
      for (const char* idle : {"k_proj", "v_proj", "k_norm"}) net_.checkpoint.pass_over((module / idle).name() + ".");
      return output(decoder_.mix_shared(layer, source_of(layer), queries, scoring));
    }
    const Term keys = stored_linear(module / "k_proj", x, has_bias_);
    const Term values = (module / "v_proj").has("weight") ? stored_linear(module / "v_proj", x, has_bias_) : keys;
    const Term normed_values = join_heads(rms_norm(split_heads(values, size), net_.epsilon));
    return output(decoder_.mix(layer, {queries, norm_heads(module / "k_norm", keys, size), normed_values}, scoring));
  }

  Term feed_forward(const DecoderLayer& layer, const Term& x) const {
    const Term dense = gated_mlp(layer / "mlp", rms_norm(layer / "pre_feedforward_layernorm", x), mlp_);
    const Module router = layer / "router";
    if (!(router / "proj").has("weight")) return dense;
    const Term scales = net_.constant(parameter(router / "scale", width_of(x))) * (1 / std::sqrt(width_of(x)));
    Choices choices = route(router_logits(router / "proj", rms_norm(x, net_.epsilon, scales), routing_), routing_);
    // In GGUF these are the factors of the experts' last layer.
    if (!net_.is_gguf) {
      const Term of_each = net_.constant(parameter(router / "per_expert_scale", routing_.experts));
      choices.shares = choices.shares * of_each.gather(0, choices.experts);
    }
    const Term sparse =
        gated_experts(layer, rms_norm(layer / "pre_feedforward_layernorm_2", x), choices, mlp_.activation);
    return rms_norm(layer / "post_feedforward_layernorm_1", dense) +
           rms_norm(layer / "post_feedforward_layernorm_2", sparse);
  }

  Net& net_;
  Decoder decoder_;
  Mlp mlp_;
  bool has_bias_;
  int64_t storing_layers_;
  Routing routing_;
  int64_t full_head_size_ = 0;
};

void gemma4_like(Net& net, int64_t usual_context, int64_t usual_window) {
  const DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = 262'144,
                                                    .context = usual_context,
                                                    .width = 2304,
                                                    .layers = 30,
                                                    .heads = 8,
                                                    .key_heads = 4,
                                                    .head_size = 256,
                                                    .is_tied = true});
  Gemma4(net, sizes, usual_window).build();
}

}  // namespace

void gemma4_text(Net& net) { gemma4_like(net, 131'072, 512); }
void gemma4_unified_text(Net& net) { gemma4_like(net, 262'144, 1024); }

}  // namespace nybble::families
