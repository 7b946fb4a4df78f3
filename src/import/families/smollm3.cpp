// SmolLM3: Llama, with no RoPE in every fourth layer.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {

void smollm3(Net& net) {
  const DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = 128'256,
                                                    .context = 32'768,
                                                    .width = 2048,
                                                    .layers = 36,
                                                    .heads = 16,
                                                    .key_heads = 4,
                                                    .is_tied = true});
  const Mlp mlp = read_llama_mlp(net, sizes);
  const bool has_bias = net.settings.flag("attention_bias");
  // Despite its name, the list has a 1 for each layer that has RoPE.
  const std::vector<bool> has_rope = net.settings.pattern("no_rope_layers", "no_rope_layer_interval", 4, sizes.layers);
  const bool uses_windows = net.settings.flag("use_sliding_window");
  Decoder decoder(net, sizes);
  decoder.read_windows({.has_window = [&](int64_t layer) { return uses_windows && !has_rope[layer]; }});
  decoder.read_rope({.theta = 2'000'000});

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    const SelfAttention attention = {.has_qkv_bias = has_bias, .has_rope = has_rope[layer.index]};
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    x = gated_mlp(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), mlp) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace nybble::families
