// LFM2: gated short convolutions, with attention in some layers. The mixture has experts after its first few.
#include "import/blocks/experts.h"
#include "import/blocks/recurrences.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// in_proj gives a gate for the convolution's input, a gate for its output, and the input.
Term gated_conv(Decoder& decoder, const DecoderLayer& layer, const Term& x, int64_t taps, bool has_bias) {
  const Module module = layer / "conv";
  const int64_t width = width_of(x);
  const auto project = [&](int64_t part, const std::optional<Term>& gate) {
    return linear(module / "in_proj", x, {width, has_bias, kNoActivation, gate, 3 * width, part * width});
  };
  const Term convolved = short_conv(decoder, module / "conv", project(0, project(2, {})), taps, has_bias);
  return linear(module / "out_proj", decoder.skip(layer, project(1, convolved)), {width, has_bias});
}

Term normed_attention(Decoder& decoder, const DecoderLayer& layer, const Term& x) {
  const DecoderSizes& sizes = decoder.sizes();
  const int64_t size = sizes.head_size;
  const Module module = layer / "self_attn";
  const auto [queries, keys, values] = project_qkv(module, {}, x, sizes.heads * size, sizes.key_heads * size, false);
  const Term mixed = decoder.mix(layer, {norm_heads(module / "q_layernorm", queries, size),
                                         norm_heads(module / "k_layernorm", keys, size), values});
  return linear(module / "out_proj", mixed, {sizes.width, false});
}

Term feed_forward(const Module& block, const Term& x, const Routing& routing) {
  if (!(block / "gate").has("weight")) return gated_mlp(block, x, {.names = {"w1", "w3", "w2"}});
  const std::optional<Module> bias =
      (block / "expert_bias").is_tensor() ? std::optional(block / "expert_bias") : std::nullopt;
  return gated_experts(block, x, route(router_logits(block / "gate", x, routing), routing, bias), {Function::silu});
}

void lfm2_like(Net& net, int64_t usual_width, const Routing& routing) {
  const Settings& settings = net.settings;
  DecoderSizes sizes = read_llama_sizes(net,
                                        {.vocabulary = 65'536,
                                         .context = 128'000,
                                         .width = usual_width,
                                         .key_heads = 8,
                                         .is_tied = settings.flag("tie_embedding", true)},
                                        "embedding_norm");
  sizes.epsilon = settings.amount("norm_eps", 1e-5);
  const int64_t taps = settings.size("conv_L_cache", 3);
  const bool has_bias = settings.flag("conv_bias");
  settings.require_layer_types("layer_types", {"conv", "full_attention"});
  pass_over(settings.config(),
            {"block_norm_eps", "block_use_swiglu", "block_ffn_dim_multiplier", "full_attn_idxs", "use_expert_bias"});
  Decoder decoder(net, sizes);
  decoder.read_rope({.theta = net.settings.positive("theta", 1'000'000)});

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    const Term h = rms_norm(layer / "operator_norm", x);
    const bool is_conv = (layer / "conv.conv").has("weight");
    x = (is_conv ? gated_conv(decoder, layer, h, taps, has_bias) : normed_attention(decoder, layer, h)) +
        decoder.skip(layer, x);
    x = feed_forward(layer / "feed_forward", rms_norm(layer / "ffn_norm", x), routing) + x;
  }
  decoder.finish(rms_norm(net / "embedding_norm", x));
}

}  // namespace

void lfm2(Net& net) { lfm2_like(net, 2560, {}); }

void lfm2_moe(Net& net) {
  lfm2_like(net, 2048, read_sigmoid_routing(net, "num_experts", {.experts = 32, .chosen = 4, .least_sum = 1e-6}));
}

}  // namespace nybble::families
