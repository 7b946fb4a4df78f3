// Nemotron-H: each layer is one of Mamba-2, attention without RoPE, an MLP and experts. Its MLPs have no gate.
#include "import/blocks/experts.h"
#include "import/blocks/recurrences.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

Term squared_relu(const Term& x) {
  const Term positive = x.apply(kRelu);
  return positive * positive;
}

Term plain_mlp(const Module& module, const Term& x, bool has_bias) {
  return linear(module / "down_proj", squared_relu(stored_linear(module / "up_proj", x, has_bias)),
                {width_of(x), has_bias});
}

// The experts may work in a narrower space.
Term nemotron_mixture(const Module& block, const Term& x, const Routing& routing, bool has_bias) {
  const Choices choices =
      route(router_logits(block / "gate", x, routing), routing, block / "gate.e_score_correction_bias");
  const bool is_narrow = (block / "fc1_latent_proj").has("weight");
  const Term input = is_narrow ? stored_linear(block / "fc1_latent_proj", x, has_bias) : x;
  const Term hidden = squared_relu(expert_linear(block, Projection::up, input.with_axis(1), choices));
  Term sparse = weighted_sum(expert_linear(block, Projection::down, hidden, choices), choices);
  if (is_narrow) sparse = linear(block / "fc2_latent_proj", sparse, {width_of(x), has_bias});
  return plain_mlp(block / "shared_experts", x, has_bias) + sparse;
}

DecoderSizes read_nemotron_sizes(Net& net) {
  const Settings& settings = net.settings;
  settings.require_layer_types("layers_block_type",
                               {"mamba", "linear_attention", "attention", "full_attention", "mlp", "moe"});
  const auto listed = std::max(std::ssize(settings.config().get_or<std::vector<std::string>>("layers_block_type", {})),
                               std::ssize(settings.config().get_or<std::string>("hybrid_override_pattern", "")));
  DecoderSizes sizes = read_llama_sizes(
      net,
      {.vocabulary = 131'072, .context = 4096, .layers = listed > 0 ? listed : 4, .key_heads = 8, .head_size = 128},
      "norm_f");
  if (!net.is_gguf) sizes.epsilon = settings.amount("layer_norm_epsilon", 1e-5);
  // transformers has no use for these.
  pass_over(settings.config(), {"rope_theta", "partial_rotary_factor", "attention_head_dim", "mamba_proj_bias",
                                "norm_eps", "rescale_prenorm_residual", "moe_shared_expert_overlap"});
  return sizes;
}

}  // namespace

void nemotron_h(Net& net) {
  const Settings& settings = net.settings;
  const DecoderSizes sizes = read_nemotron_sizes(net);
  settings.require_activation("mlp_hidden_act", {"relu2"});
  settings.require_activation("mamba_hidden_act", {"silu", "swish"});
  const Mamba2 mamba = {.module = "mixer",
                        .sizes = {.key_heads = settings.size("n_groups", 8, kLargestHead),
                                  .key_size = settings.size("ssm_state_size", 128, kLargestHead),
                                  .heads = settings.size("mamba_num_heads", 128, kLargestHead),
                                  .value_size = settings.size("mamba_head_dim", 64, kLargestHead),
                                  .taps = settings.size("conv_kernel", 4)},
                        .has_bias = settings.flag("use_bias"),
                        .has_conv_bias = settings.flag("use_conv_bias", true)};
  const Routing routing = read_sigmoid_routing(
      net, "n_routed_experts", {.experts = net.is_gguf ? 0 : 8, .chosen = 2, .normalizes = !net.is_gguf});
  const bool has_bias = settings.flag("mlp_bias");
  const auto has = [](const DecoderLayer& layer, const char* module) {
    return (layer / "mixer" / module).has("weight");
  };
  Decoder decoder(net, sizes);
  for (const DecoderLayer& layer : decoder.layers()) {
    if (has(layer, "in_proj") || has(layer, "o_proj")) decoder.end_state_at(layer.index);
  }

  Term x = decoder.embed((net / "embeddings").has("weight") ? "embeddings" : "embedding");
  for (const DecoderLayer& layer : decoder.layers()) {
    Term h = rms_norm(layer / "norm", x);
    if (has(layer, "in_proj")) {
      h = mamba2(decoder, layer, h, mamba);
    } else if (has(layer, "o_proj")) {
      h = decoder.attend(layer, h, {.module = "mixer", .has_rope = false});
    } else {
      h = decoder.skip(layer, h);
      h = has(layer, "gate") ? nemotron_mixture(layer / "mixer", h, routing, has_bias)
                             : plain_mlp(layer / "mixer", h, has_bias);
    }
    x = h + decoder.skip(layer, x);
  }
  decoder.finish(rms_norm(net / "norm_f", x));
}

}  // namespace nybble::families
