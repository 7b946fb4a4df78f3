// Qwen 3 with experts in some or all of its layers.
#include "import/blocks/decoder.h"
#include "import/blocks/experts.h"
#include "import/families/families.h"

namespace nybble::families {

void qwen3_moe(Net& net) {
  const Settings& settings = net.settings;
  const DecoderSizes sizes =
      read_llama_sizes(net, {.vocabulary = 151'936, .context = 32'768, .width = 2048, .layers = 24, .key_heads = 4});
  const Mlp mlp = {.activation = settings.activation("hidden_act", "silu")};
  const SelfAttention attention = {.has_qkv_bias = settings.flag("attention_bias"), .norms_heads = true};
  Routing routing =
      read_routing(settings, settings.config().has("num_local_experts") ? "num_local_experts" : "num_experts", 128, 8);
  routing.normalizes = settings.flag("norm_topk_prob", net.is_gguf);
  Decoder decoder(net, sizes);
  decoder.read_windows({.window = 4096, .is_used = settings.flag("use_sliding_window"), .heeds_layer_types = false});
  decoder.read_rope();

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    const Term h = rms_norm(layer / "post_attention_layernorm", x);
    if (const Module router = layer / "mlp.gate"; router.has("weight")) {
      x = gated_experts(layer / "mlp", h, route(router_logits(router, h, routing), routing), mlp.activation) + x;
    } else {
      x = gated_mlp(layer / "mlp", h, mlp) + x;
    }
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace nybble::families
