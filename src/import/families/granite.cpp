// Granite: Llama with four multipliers. Its later kinds add experts, a shared MLP beside them, and Mamba-2 layers.
#include "import/blocks/experts.h"
#include "import/blocks/recurrences.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

Term feed_forward(const DecoderLayer& layer, const Term& x, const Routing& routing, const Mlp& mlp) {
  const Module shared = layer / "shared_mlp";
  const Mlp shared_mlp = {.activation = mlp.activation, .names = {.down = "output_linear", .fused = "input_linear"}};
  const auto share = [&] {
    return ((shared / "input_linear").has("weight") ? fused_gated_mlp : gated_mlp)(shared, x, shared_mlp);
  };
  const bool has_shared = (shared / "output_linear").has("weight");
  if (routing.experts == 0) return has_shared ? share() : gated_mlp(layer / "mlp", x, mlp);

  const Module block = layer / "block_sparse_moe";
  const Module router = block / ((block / "router").has("weight") ? "router" : "router.layer");
  const Term sparse = gated_experts(block, x, route(router_logits(router, x, routing), routing), mlp.activation);
  return has_shared ? share() + sparse : sparse;
}

Mamba2 read_mamba(const Settings& settings, int64_t width) {
  const int64_t heads = settings.size("mamba_n_heads", 128, kLargestHead);
  const int64_t usual_size = settings.size("mamba_expand", 2, kLargestHead) * width / heads;
  const std::optional<Json> stated = settings.config().find("mamba_d_head");
  settings.require_activation("hidden_act", {"silu", "swish"});
  return {
      .module = "mamba",
      .sizes = {.key_heads = settings.size("mamba_n_groups", 1, kLargestHead),
                .key_size = settings.size("mamba_d_state", 256, kLargestHead),
                .heads = heads,
                .value_size = stated && stated->is_string() ? usual_size : settings.size("mamba_d_head", usual_size),
                .taps = settings.size("mamba_d_conv", 4)},
      .has_bias = settings.flag("mamba_proj_bias"),
      .has_conv_bias = settings.flag("mamba_conv_bias", true)};
}

void granite_like(Net& net, const Routing& routing, bool is_hybrid) {
  const Settings& settings = net.settings;
  const DecoderSizes sizes = read_llama_sizes(net, {});
  const Mlp mlp = {.activation = settings.activation("hidden_act", "silu"), .has_bias = settings.flag("mlp_bias")};
  const bool has_rope = is_hybrid && !net.is_gguf
                            ? settings.config().get_or<std::string>("position_embedding_type", "") == "rope"
                            : settings.flag("has_rope", true);
  const double usual_scale = net.is_gguf ? inverse_root(static_cast<double>(sizes.head_size)) : 1;
  const SelfAttention attention = {.has_qkv_bias = settings.flag("attention_bias"),
                                   .has_rope = has_rope,
                                   .scale = static_cast<float>(settings.positive("attention_multiplier", usual_scale))};
  const Mamba2 mamba = is_hybrid ? read_mamba(settings, sizes.width) : Mamba2();
  const double gain = settings.positive("residual_multiplier", 1);
  Decoder decoder(net, sizes);
  decoder.read_rope();

  Term x = decoder.embed() * settings.positive("embedding_multiplier", 1);
  for (const DecoderLayer& layer : decoder.layers()) {
    const Term h = rms_norm(layer / "input_layernorm", x);
    const bool is_mamba = is_hybrid && (layer / "mamba.in_proj").has("weight");
    x = (is_mamba ? mamba2(decoder, layer, h, mamba) : decoder.attend(layer, h, attention)) * gain +
        decoder.skip(layer, x);
    x = feed_forward(layer, rms_norm(layer / "post_attention_layernorm", x), routing, mlp) * gain + x;
  }
  decoder.norm_and_finish(net / "norm", x, {.divisor = settings.positive("logits_scaling", 1)});
}

Routing read_granite_routing(const Net& net) {
  return read_routing(net.settings, "num_local_experts", net.is_gguf ? 0 : 8, 2);
}

}  // namespace

void granite(Net& net) { granite_like(net, {}, false); }
void granitemoe(Net& net) { granite_like(net, read_granite_routing(net), false); }

void granitemoehybrid(Net& net) {
  net.settings.require_layer_types("layer_types", {"mamba", "linear_attention", "attention", "full_attention"});
  granite_like(net, read_granite_routing(net), true);
}

}  // namespace nybble::families
