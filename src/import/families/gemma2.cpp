// Gemma 2 and 3: a norm on each side of each branch, and windows in all but the last of every few layers.
#include "import/blocks/decoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

struct Release {
  int64_t vocabulary = 0;
  int64_t context = 0;
  int64_t window_period = 0;
  RopeDefaults rope = {};
  bool norms_heads = false;
  double score_cap = 0;
  double usual_logit_cap = 0;
};

void gemma2_like(Net& net, const Release& release) {
  const Settings& settings = net.settings;
  const DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = release.vocabulary,
                                                    .context = release.context,
                                                    .width = 2304,
                                                    .mlp_width = 9216,
                                                    .layers = 26,
                                                    .heads = 8,
                                                    .key_heads = 4,
                                                    .head_size = 256,
                                                    .is_tied = true,
                                                    .is_bidirectional = release.norms_heads});
  Mlp mlp = read_llama_mlp(net, sizes);
  mlp.activation = settings.activation("hidden_activation", "gelu_pytorch_tanh");
  const SelfAttention attention = {.has_qkv_bias = settings.flag("attention_bias"),
                                   .norms_heads = release.norms_heads,
                                   .scale = inverse_root(settings.positive("query_pre_attn_scalar", 256)),
                                   .softcap = static_cast<float>(release.score_cap)};
  const auto cap = static_cast<float>(settings.amount("final_logit_softcapping", release.usual_logit_cap));
  net.set_conventions({.norm_offset = 1});
  Decoder decoder(net, sizes);
  decoder.read_windows({.window = 4096, .period = release.window_period});
  decoder.read_rope(release.rope);

  Term x = decoder.embed("embed_tokens", std::sqrt(sizes.width));
  for (const DecoderLayer& layer : decoder.layers()) {
    const Term mixed = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention);
    x = rms_norm(layer / "post_attention_layernorm", mixed) + decoder.skip(layer, x);
    const Term fed = gated_mlp(layer / "mlp", rms_norm(layer / "pre_feedforward_layernorm", x), mlp);
    x = rms_norm(layer / "post_feedforward_layernorm", fed) + x;
  }
  decoder.norm_and_finish(net / "norm", x, {.softcap = cap});
}

}  // namespace

void gemma2(Net& net) {
  gemma2_like(net, {.vocabulary = 256'000,
                    .context = 8192,
                    .window_period = 2,
                    .score_cap = net.settings.amount("attn_logit_softcapping", 50),
                    .usual_logit_cap = 30});
}

void gemma3_text(Net& net) {
  net.settings.amount("attn_logit_softcapping", 0);  // Neither transformers nor llama.cpp applies it.
  gemma2_like(net, {.vocabulary = 262'208,
                    .context = 131'072,
                    .window_period = net.settings.size("sliding_window_pattern", 6),
                    .rope = {.theta = 1'000'000, .window_theta = 10'000},
                    .norms_heads = true});
}

}  // namespace nybble::families
