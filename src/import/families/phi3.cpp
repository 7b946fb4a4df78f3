// Phi-3, 3.5 and 4: Llama with fused matrices, whose RoPE may turn only a part of each head.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {

void phi3(Net& net) {
  const DecoderSizes sizes =
      read_llama_sizes(net, {.vocabulary = 32'064, .context = 4096, .width = 3072, .mlp_width = 8192, .epsilon = 1e-5});
  const Mlp mlp = read_llama_mlp(net, sizes);
  const SelfAttention attention = {.has_qkv_bias = net.settings.flag("attention_bias")};
  Decoder decoder(net, sizes);
  decoder.read_windows({.heeds_layer_types = false});
  decoder.read_rope({.original_context = 4096, .may_be_partial = true});

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    x = fused_gated_mlp(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), mlp) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace nybble::families
