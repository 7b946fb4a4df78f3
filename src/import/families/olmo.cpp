// OLMo 2 and 3: norms after each branch and none before, and one over all heads of Q and of K. OLMo 3 has windows.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

void olmo_like(Net& net, const std::optional<WindowDefaults>& windows, const RopeDefaults& rope) {
  const DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = 50'304, .epsilon = 1e-5});
  const Mlp mlp = read_llama_mlp(net, sizes);
  const bool has_bias = net.settings.flag("attention_bias");
  Decoder decoder(net, sizes);
  if (windows) decoder.read_windows(*windows);
  decoder.read_rope(rope);

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    const Module module = layer / "self_attn";
    const auto [queries, keys, values] =
        project_qkv(module, {}, x, sizes.heads * sizes.head_size, sizes.key_heads * sizes.head_size, has_bias);
    const Term mixed =
        decoder.mix(layer, {rms_norm(module / "q_norm", queries), rms_norm(module / "k_norm", keys), values});
    x = rms_norm(layer / "post_attention_layernorm", linear(module / "o_proj", mixed, {sizes.width, has_bias})) +
        decoder.skip(layer, x);
    x = rms_norm(layer / "post_feedforward_layernorm", gated_mlp(layer / "mlp", x, mlp)) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace

void olmo2(Net& net) { olmo_like(net, std::nullopt, {}); }

// Only the layers without a window scale their RoPE. GGUF calls both "olmo2".
void olmo3(Net& net) {
  const double theta = net.settings.positive("rope_theta", 500'000);
  olmo_like(net, WindowDefaults{.window = 4096, .period = 4}, {.theta = theta, .window_theta = theta});
}

}  // namespace nybble::families
