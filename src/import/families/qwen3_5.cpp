// Qwen3.5 and its successors of that model_type: gated delta nets, with gated attention in every few layers.
#include "import/blocks/experts.h"
#include "import/blocks/recurrences.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// Each head's rows of q_proj are its queries' and then its gate's.
Term gated_attention(Decoder& decoder, const DecoderLayer& layer, const Term& x, bool has_bias) {
  const DecoderSizes& sizes = decoder.sizes();
  const int64_t size = sizes.head_size;
  const Module module = layer / "self_attn";
  const auto [pairs, keys, values] =
      project_qkv(module, {}, x, 2 * sizes.heads * size, sizes.key_heads * size, has_bias);
  const Term heads = split_heads(pairs, 2 * size);
  const Term queries = join_heads(rms_norm(module / "q_norm", heads.narrow(2, 0, size)));
  const Term gates = join_heads(heads.narrow(2, size, size).apply(Function::sigmoid));
  const Term mixed = decoder.mix(layer, {queries, norm_heads(module / "k_norm", keys, size), values});
  return linear(module / "o_proj", mixed * decoder.skip(layer, gates), {sizes.width, has_bias});
}

Term qwen_mixture(const Module& block, const Term& x, const Routing& routing, const Mlp& mlp) {
  const Choices choices = route(router_logits(block / "gate", x, routing), routing);
  const Term shared = gated_mlp(block / "shared_expert", x, mlp);
  const Term share =
      linear(block / "shared_expert_gate", x,
             {.outputs = 1, .has_bias = false, .activation = {Function::sigmoid}, .stays_as_stored = true});
  return gated_experts(block, x, choices, mlp.activation) + shared * share;
}

PredictionHead qwen_prediction_head(Net& net, int64_t layers) {
  if (net.is_gguf) return PredictionHead::after_layers(net, layers);
  const Module head = net.as_stored("mtp");
  return {head / "layers.0", head / "pre_fc_norm_embedding", head / "pre_fc_norm_hidden", head / "fc", head / "norm"};
}

void qwen3_5_like(Net& net, const DecoderSizes& usual, const Routing& routing) {
  const Settings& settings = net.settings;
  const DecoderSizes sizes = read_llama_sizes(net, usual);
  const RecurrentSizes delta_net = {.key_heads = settings.size("linear_num_key_heads", 16, kLargestHead),
                                    .key_size = settings.size("linear_key_head_dim", 128, kLargestHead),
                                    .heads = settings.size("linear_num_value_heads", 32, kLargestHead),
                                    .value_size = settings.size("linear_value_head_dim", 128, kLargestHead),
                                    .taps = settings.size("linear_conv_kernel_dim", 4)};
  settings.require_activation("hidden_act", {"silu", "swish"});
  settings.require_layer_types("layer_types", {"linear_attention", "full_attention"});
  pass_over(settings.config(), {"full_attention_interval", "attn_output_gate"});
  const bool has_bias = settings.flag("attention_bias");
  net.set_conventions({.norm_offset = 1});
  const auto run_layer = [&](Decoder& decoder, const DecoderLayer& layer, const Term& input) {
    Term h = rms_norm(layer / "input_layernorm", input);
    h = (layer / "linear_attn.conv1d").has("weight") ? gated_delta_net(decoder, layer, h, delta_net)
                                                     : gated_attention(decoder, layer, h, has_bias);
    const Term x = h + decoder.skip(layer, input);
    h = rms_norm(layer / "post_attention_layernorm", x);
    return (routing.experts != 0 ? qwen_mixture(layer / "mlp", h, routing, {}) : gated_mlp(layer / "mlp", h, {})) + x;
  };
  Decoder decoder(net, sizes);
  decoder.read_rope({.may_be_partial = true, .partial_share = 0.25});

  Term x = decoder.embed();
  decoder.add_prediction_head(qwen_prediction_head(net, sizes.layers), run_layer);
  for (const DecoderLayer& layer : decoder.layers()) x = run_layer(decoder, layer, x);
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace

void qwen3_5_text(Net& net) {
  qwen3_5_like(net, {.vocabulary = 248'320, .context = 32'768, .heads = 16, .key_heads = 4, .head_size = 256}, {});
}

void qwen3_5_moe_text(Net& net) {
  qwen3_5_like(net,
               {.vocabulary = 248'320,
                .context = 32'768,
                .width = 2048,
                .layers = 40,
                .heads = 16,
                .key_heads = 2,
                .head_size = 256},
               read_routing(net.settings, "num_experts", 256, 8));
}

}  // namespace nybble::families
