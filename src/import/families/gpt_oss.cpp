// gpt-oss: experts with biases and a clamped gate, attention with sinks, and a window in every other layer.
#include "import/blocks/decoder.h"
#include "import/blocks/experts.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

Term attention_with_sinks(Decoder& decoder, const DecoderLayer& layer, const Term& x, bool has_bias) {
  const DecoderSizes& sizes = decoder.sizes();
  const Module module = layer / "self_attn";
  const auto qkv =
      project_qkv(module, {}, x, sizes.heads * sizes.head_size, sizes.key_heads * sizes.head_size, has_bias);
  const Term sinks = layer.net().constant(parameter(module / "sinks", sizes.heads));
  return linear(module / "o_proj", decoder.mix(layer, qkv, {.sinks = sinks}), {sizes.width, has_bias});
}

Term mixture(const Module& block, const Term& x, const Routing& routing, double steepness, double limit) {
  const Choices choices = route(router_logits(block / "router", x, routing, true), routing);
  const Term input = x.with_axis(1);
  const Term gate = min(expert_linear(block, Projection::gate, input, choices, true), limit);
  const Term up = clamped(expert_linear(block, Projection::up, input, choices, true), -limit, limit);
  const Term gated = gate * (gate * steepness).apply(Function::sigmoid) * (up + 1.0);
  return weighted_sum(expert_linear(block, Projection::down, gated, choices, true), choices);
}

}  // namespace

void gpt_oss(Net& net) {
  constexpr const char* kUsualRope =
      R"({"rope_type": "yarn", "factor": 32, "truncate": false, "original_max_position_embeddings": 4096})";
  const Settings& settings = net.settings;
  const DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = 201'088,
                                                    .context = 131'072,
                                                    .width = 2880,
                                                    .layers = 36,
                                                    .heads = 64,
                                                    .key_heads = 8,
                                                    .head_size = 64,
                                                    .epsilon = 1e-5});
  const Routing routing = read_routing(settings, "num_local_experts", 128, 4);
  const double steepness = settings.positive("swiglu_alpha", 1.702);
  const double limit = settings.positive("swiglu_limit", 7);
  const bool has_bias = settings.flag("attention_bias", true);
  pass_over(settings.config(), {"hidden_act", "experts_per_token"});
  net.set_conventions({.interleaves_experts = true});
  Decoder decoder(net, sizes);
  decoder.read_windows({.window = 128, .period = 2});
  decoder.read_rope({.theta = 150'000, .parameters = kUsualRope, .truncates_yarn = false});

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    x = attention_with_sinks(decoder, layer, rms_norm(layer / "input_layernorm", x), has_bias) + decoder.skip(layer, x);
    x = mixture(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), routing, steepness, limit) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace nybble::families
