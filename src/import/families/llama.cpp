// Llama, and Mistral, which adds sliding windows. Mixtral adds experts, and Ministral 3 queries that grow.
#include "import/blocks/decoder.h"
#include "import/blocks/experts.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

struct LlamaRelease {
  DecoderSizes sizes = {};
  std::optional<WindowDefaults> windows = {};
  RopeDefaults rope = {};
  Routing routing = {};
};

void llama_like(Net& net, const LlamaRelease& release) {
  const DecoderSizes sizes = read_llama_sizes(net, release.sizes);
  const Mlp mlp = read_llama_mlp(net, sizes);
  const SelfAttention attention = {.has_qkv_bias = net.settings.flag("attention_bias")};
  const auto feed_forward = [&](const DecoderLayer& layer, const Term& x) {
    if (release.routing.experts == 0) return gated_mlp(layer / "mlp", x, mlp);
    const Module block = layer / ((layer / "mlp.gate").has("weight") ? "mlp" : "block_sparse_moe");
    const Choices choices = route(router_logits(block / "gate", x, release.routing), release.routing);
    return gated_experts(block, x, choices, mlp.activation);
  };
  Decoder decoder(net, sizes);
  if (release.windows) decoder.read_windows(*release.windows);
  decoder.read_rope(release.rope);

  Term x = decoder.embed();
  for (const DecoderLayer& layer : decoder.layers()) {
    x = decoder.attend(layer, rms_norm(layer / "input_layernorm", x), attention) + decoder.skip(layer, x);
    x = feed_forward(layer, rms_norm(layer / "post_attention_layernorm", x)) + x;
  }
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace

void llama(Net& net) { llama_like(net, {}); }

// GGUF calls all three "llama".
void mistral(Net& net) {
  llama_like(net, {.sizes = {.context = 131'072, .mlp_width = 14'336, .key_heads = 8},
                   .windows = WindowDefaults{.window = 4096},
                   .routing = net.is_gguf ? read_routing(net.settings, "num_local_experts", 0, 2) : Routing()});
}

void mixtral(Net& net) {
  llama_like(net, {.sizes = {.context = 131'072, .mlp_width = 14'336, .key_heads = 8, .epsilon = 1e-5},
                   .windows = WindowDefaults{.heeds_layer_types = false},
                   .rope = {.theta = 1'000'000},
                   .routing = read_routing(net.settings, "num_local_experts", 8, 2)});
}

void ministral3(Net& net) {
  constexpr const char* kUsualRope = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
      "mscale_all_dim": 1, "original_max_position_embeddings": 16384, "llama_4_scaling_beta": 0.1})";
  llama_like(net, {.sizes = {.vocabulary = 131'072,
                             .context = 262'144,
                             .mlp_width = 14'336,
                             .layers = 34,
                             .key_heads = 8,
                             .head_size = 128,
                             .epsilon = 1e-5},
                   .windows = WindowDefaults{.heeds_layer_types = false},
                   .rope = {.parameters = kUsualRope, .may_scale_queries = true}});
}

void mistral3(Net& net) {
  const auto type = net.settings.config().get_or<std::string>("model_type", "mistral");
  if (type != "mistral" && type != "ministral3")
    net.settings.config().at("model_type").refuse("mistral or ministral3, the text models that are supported");
  type == "mistral" ? mistral(net) : ministral3(net);
}

}  // namespace nybble::families
