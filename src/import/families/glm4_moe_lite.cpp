// GLM-4.7-Flash: latent attention, and experts after the first layer.
#include "base/error.h"
#include "import/blocks/decoder.h"
#include "import/blocks/experts.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// transformers gives these two norms their class's epsilon, and not the model's.
Term latent_norm(const Module& module, const Term& x) {
  Net& net = module.net();
  module.name_nodes();
  return rms_norm(x, 1e-6f, net.constant(parameter(net.as_stored(module.name() + ".weight"), width_of(x))));
}

// kv_b_proj makes each head's keys, [key size, latent], and then its values from the latent vector. GGUF stores the
// first transposed, as k_b_proj, and the second as v_b_proj.
Term through_expansion(const Module& attention, bool is_for_queries, const Term& x, int64_t key_size, int64_t latent) {
  Net& net = attention.net();
  const int64_t heads = x.length(1).value();
  const Module own = attention / (is_for_queries ? "k_b_proj" : "v_b_proj");
  const Module module = own.has("weight") ? own : attention / "kv_b_proj";
  const std::string tensor = module.name() + ".weight";
  const Shape stored = net.checkpoint.shape(tensor);
  const int64_t head_rows = stored.size() == 3 ? stored[1] : module.rows() / heads;
  const int64_t columns = own.has("weight") ? width_of(x) : latent;
  const int64_t first = own.has("weight") || is_for_queries ? 0 : key_size;
  const int64_t rows = !own.has("weight") && is_for_queries ? key_size : head_rows - first;
  if (rows < 1 || first + rows > head_rows) fail("'{}' has too few rows. Download the model again.", tensor);

  std::vector<Weights> matrices;
  for (int64_t head = 0; head < heads; ++head) {
    Arrangement cut;
    cut.window({heads * head_rows, columns}, {head * head_rows + first, 0}, {1, 1}, {rows, columns});
    WeightShape shape = {.rows = rows, .channels = columns};
    if (!own.has("weight") && is_for_queries) {
      cut.transpose({rows, columns}, {1, 0});
      std::swap(shape.rows, shape.channels);
    }
    matrices.push_back(net.checkpoint.matrix(
        tensor, own.has("weight") ? Shape{heads, head_rows, columns} : Shape{heads * head_rows, columns},
        std::move(cut), shape));
  }
  own.name_nodes();
  const Term each_head = positions(net.builder, heads, 1, 2).cast(DType::int32).expand({x.length(0), heads});
  return indexed_product(net, x, std::move(matrices), each_head);
}

// The cache holds one latent vector for all heads, as both key and value. So the queries go back through the keys'
// expansion, and the mixed latents on through the values'. The part that RoPE turns comes first.
Term latent_attention(Decoder& decoder, const DecoderLayer& layer, const Term& x, int64_t latent, bool has_bias) {
  const Module module = layer / "self_attn";
  const int64_t turned = decoder.sizes().head_size;
  const Term projected =
      (module / "q_proj").has("weight")
          ? stored_linear(module / "q_proj", x)
          : stored_linear(module / "q_b_proj",
                          latent_norm(module / "q_a_layernorm", stored_linear(module / "q_a_proj", x, has_bias)));
  const Term heads = split_heads(projected, head_size_of(width_of(projected), decoder.sizes().heads));
  const int64_t unturned = width_of(heads) - turned;
  if (unturned < 1)
    fail("its heads have no more than the {} elements that RoPE turns. Download the model again.", turned);
  const Term absorbed = through_expansion(module, true, heads.narrow(2, 0, unturned), unturned, latent);
  const Term queries = join_heads(joined(2, {heads.narrow(2, unturned, turned), absorbed}));

  const Term compressed = linear(module / "kv_a_proj_with_mqa", x, {latent + turned, has_bias});
  const Term keys = joined(1, {compressed.narrow(1, latent, turned),
                               latent_norm(module / "kv_a_layernorm", compressed.narrow(1, 0, latent))});
  const Scoring scoring = {.head_size = turned + latent, .scale = inverse_root(static_cast<double>(width_of(heads)))};
  const Term mixed = split_heads(decoder.mix(layer, {queries, keys, keys}, scoring), turned + latent);
  const Term values = through_expansion(module, false, mixed.narrow(2, turned, latent), unturned, latent);
  return linear(module / "o_proj", join_heads(values), {width_of(x), has_bias});
}

Term feed_forward(const Module& block, const Term& x, const Routing& routing, const Mlp& mlp) {
  if (!(block / "gate").has("weight")) return gated_mlp(block, x, mlp);
  const Choices choices =
      route(router_logits(block / "gate", x, routing), routing, block / "gate.e_score_correction_bias");
  return gated_mlp(block / "shared_experts", x, mlp) + gated_experts(block, x, choices, mlp.activation);
}

}  // namespace

void glm4_moe_lite(Net& net) {
  const Settings& settings = net.settings;
  DecoderSizes sizes = read_llama_sizes(net, {.vocabulary = 154'880,
                                              .context = 202'752,
                                              .width = 2048,
                                              .layers = 47,
                                              .heads = 20,
                                              .head_size = 64,
                                              .epsilon = 1e-5});
  sizes.head_size = settings.size("qk_rope_head_dim", sizes.head_size, kLargestHead);
  const int64_t latent = settings.size("kv_lora_rank", 512, kLargestHead);
  const Mlp mlp = {.activation = settings.activation("hidden_act", "silu")};
  const Routing routing = read_sigmoid_routing(net, "n_routed_experts",
                                               {.experts = 64, .chosen = 4, .normalizes = !net.is_gguf, .scale = 1.8});
  const bool has_bias = settings.flag("attention_bias");
  settings.require_layer_types("mlp_layer_types", {"dense", "sparse"});
  const auto run_layer = [&](Decoder& decoder, const DecoderLayer& layer, const Term& input) {
    const Term x = latent_attention(decoder, layer, rms_norm(layer / "input_layernorm", input), latent, has_bias) +
                   decoder.skip(layer, input);
    return feed_forward(layer / "mlp", rms_norm(layer / "post_attention_layernorm", x), routing, mlp) + x;
  };
  Decoder decoder(net, sizes);
  decoder.read_rope({.turns_neighbours = settings.flag("rope_interleave", true)});
  if (decoder.ropes().full.reach != 0)
    fail("it scales its RoPE, as DeepSeek's models do, which is not supported with latent attention. {}",
         kDecoderRemedy);

  Term x = decoder.embed();
  decoder.add_prediction_head(PredictionHead::after_layers(net, sizes.layers), run_layer);
  for (const DecoderLayer& layer : decoder.layers()) x = run_layer(decoder, layer, x);
  decoder.finish(rms_norm(net / "norm", x));
}

}  // namespace nybble::families
