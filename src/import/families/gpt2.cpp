// GPT-2: layer norms, biases everywhere, and a table of positions.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// transformers takes either name.
DecoderSizes read_gpt2_sizes(const Settings& settings) {
  DecoderSizes sizes = {
      .vocabulary = settings.size("vocab_size", 50'257),
      .context = settings.size("max_position_embeddings", settings.size("n_positions", 1024)),
      .width = settings.size("hidden_size", settings.size("n_embd", 768)),
      .layers = settings.size("num_hidden_layers", settings.size("n_layer", 12, kMostLayers), kMostLayers),
      .heads = settings.size("num_attention_heads", settings.size("n_head", 12)),
      .epsilon = settings.amount("layer_norm_epsilon", 1e-5),
      .is_tied = settings.flag("tie_word_embeddings", true)};
  sizes.mlp_width = settings.size("n_inner", 4 * sizes.width);
  sizes.key_heads = sizes.heads;
  sizes.head_size = head_size_of(sizes.width, sizes.heads);
  return sizes;
}

}  // namespace

void gpt2(Net& net) {
  const Settings& settings = net.settings;
  settings.is_bidirectional(/*may_be=*/false);
  refuse_flag(settings.config(), "add_cross_attention", kDecoderRemedy);
  const DecoderSizes sizes = read_gpt2_sizes(settings);
  const Mlp feed_forward = {sizes.mlp_width, settings.activation("activation_function", "gelu_new"), true};
  const float scale =
      settings.flag("scale_attn_weights", true) ? inverse_root(static_cast<double>(sizes.head_size)) : 1;
  const bool scales_by_depth = settings.flag("scale_attn_by_inverse_layer_idx");
  net.find_prefix("ln_f.weight", {"transformer."});
  net.set_conventions({.is_transposed = true});
  Decoder decoder(net, sizes);

  Term x = decoder.embed("wte");
  x = x + decoder.embed_positions("wpe");
  for (const DecoderLayer& layer : decoder.layers("h")) {
    const SelfAttention attention = {.module = "attn",
                                     .qkv = {.fused = "c_attn"},
                                     .output = "c_proj",
                                     .has_qkv_bias = true,
                                     .scale = scales_by_depth ? scale / static_cast<float>(layer.index + 1) : scale};
    x = decoder.attend(layer, layer_norm(layer / "ln_1", x), attention) + decoder.skip(layer, x);
    x = mlp(layer / "mlp.c_fc", layer / "mlp.c_proj", layer_norm(layer / "ln_2", x), feed_forward) + x;
  }
  decoder.finish(layer_norm(net / "ln_f", x));
}

}  // namespace nybble::families
