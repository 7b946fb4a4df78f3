// Nomic BERT: BERT with RoPE and a gated MLP. Its makers' config.json has GPT-2's keys, and transformers' has BERT's.
#include "import/blocks/encoder.h"
#include "import/families/families.h"

namespace nybble::families {

void nomic_bert(Net& net) {
  const Settings& settings = net.settings;
  settings.require_encoder(/*has_position_table=*/false);
  settings.require_activation("activation_function", {"swiglu"});
  refuse_flag(settings.config(), "prenorm", kExportRemedy);
  if (!settings.flag("scale_attn_weights", true)) settings.config().at("scale_attn_weights").refuse("true");
  const EncoderSizes sizes = {
      .width = settings.size("hidden_size", settings.size("n_embd", 768)),
      .heads = settings.size("num_attention_heads", settings.size("n_head", 12)),
      .layers = settings.size("num_hidden_layers", settings.size("n_layer", 12, kMostLayers), kMostLayers),
      .mlp = {.activation = settings.activation("hidden_act", "silu", kExportRemedy), .names = {"fc12", "fc11", "fc2"}},
      .epsilon = settings.amount("layer_norm_eps", settings.amount("layer_norm_epsilon", 1e-12)),
      .has_position_table = false,
      .has_qkv_bias = false,
      .embedding_norm = "emb_ln"};
  Encoder encoder(net, "nomic_bert.", sizes);
  const int64_t trained_length = settings.size("max_trained_positions", settings.size("max_position_embeddings", 2048));
  Rope rope =
      settings.ropes(encoder.head_size(), trained_length, {.theta = settings.positive("rotary_emb_base", 1000)}).full;
  if (const double factor = settings.amount("rotary_scaling_factor", 0); factor != 0) {
    rope.dynamic_factor = static_cast<float>(factor);
    rope.short_length = trained_length;
  }
  const Rotation rotation = encoder.rotation(rope);

  Term x = encoder.embed(/*has_token_types=*/true);
  for (const Module& layer : encoder.layers("encoder.layers")) {
    const Term mixed = encoder.attend(layer, "attn", {.fused = "Wqkv"}, x, rotation);
    x = layer_norm(layer / "norm1", linear(layer / "attn.out_proj", mixed, {sizes.width, false}) + x);
    x = layer_norm(layer / "norm2", gated_mlp(layer / "mlp", x, sizes.mlp) + x);
  }
  encoder.finish(x, {.pooler = net.prefix() + "pooler.dense", .output = "classifier"});
}

}  // namespace nybble::families
