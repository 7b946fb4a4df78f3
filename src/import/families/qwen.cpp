// Qwen 2 and 2.5 have biases on Q, K and V. Qwen 3 has a norm on each head instead.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

void qwen_like(Net& net, int64_t usual_head_size, const SelfAttention& attention) {
  const DecoderSizes sizes = read_llama_sizes(
      net,
      {.vocabulary = 151'936, .context = 32'768, .mlp_width = 22'016, .key_heads = 32, .head_size = usual_head_size});
  const Mlp mlp = read_llama_mlp(net, sizes);
  const auto first_with_window = net.settings.config().get_or<int64_t>("max_window_layers", 28);
  Decoder decoder(net, sizes);
  decoder.read_windows({.window = 4096,
                        .has_window = [&](int64_t layer) { return layer >= first_with_window; },
                        .is_used = net.settings.flag("use_sliding_window")});
  decoder.read_rope();

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    x = gated_mlp(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), mlp) + x;
    x = decoder.add_image_features(layer, x);
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace

void qwen2(Net& net) {
  pass_over(net.settings.config(), {"attention_bias", "qkv_bias", "use_qkv_bias"});
  qwen_like(net, 0, {.has_qkv_bias = true, .has_output_bias = false});
}

void qwen3(Net& net) {
  qwen_like(net, 128, {.has_qkv_bias = net.settings.flag("attention_bias"), .norms_heads = true});
}

}  // namespace nybble::families
