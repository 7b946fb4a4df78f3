// Llama, and Mistral, which adds sliding windows.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

void llama_like(Net& net, const DecoderSizes& usual, const std::optional<WindowDefaults>& windows) {
  const DecoderSizes sizes = read_llama_sizes(net, usual);
  const Mlp mlp = read_llama_mlp(net, sizes);
  const SelfAttention attention = {.has_qkv_bias = net.settings.flag("attention_bias")};
  Decoder decoder(net, sizes);
  if (windows) decoder.read_windows(*windows);
  decoder.read_rope();

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    x = gated_mlp(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), mlp) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace

void llama(Net& net) { llama_like(net, {}, std::nullopt); }

void mistral(Net& net) {
  llama_like(net, {.context = 131'072, .mlp_width = 14'336, .key_heads = 8}, WindowDefaults{.window = 4096});
}

}  // namespace nybble::families
