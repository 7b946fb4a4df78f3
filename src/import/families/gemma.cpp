// Gemma 1: Llama with a scaled embedding, and norms whose stored scales lack a 1.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {

void gemma(Net& net) {
  const DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = 256'000,
                                                    .context = 8192,
                                                    .width = 3072,
                                                    .mlp_width = 24'576,
                                                    .layers = 28,
                                                    .heads = 16,
                                                    .key_heads = 16,
                                                    .head_size = 256,
                                                    .is_tied = true});
  Mlp mlp = read_llama_mlp(net, sizes);
  // The first releases say "gelu" for the approximation that they were trained with. Later ones say so in another key,
  // which transformers no longer reads.
  if (net.settings.config().get_or<std::string>("hidden_act", "gelu") == "gelu") mlp.activation = {Function::gelu_tanh};
  pass_over(net.settings.config(), {"hidden_activation"});
  const SelfAttention attention = {.has_qkv_bias = net.settings.flag("attention_bias")};
  net.set_conventions({.norm_offset = 1});
  Decoder decoder(net, sizes);
  decoder.read_rope();

  Term x = decoder.embed("embed_tokens", std::sqrt(sizes.width));
  for (const DecoderLayer& layer : decoder.layers()) {
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    x = gated_mlp(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), mlp) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace nybble::families
