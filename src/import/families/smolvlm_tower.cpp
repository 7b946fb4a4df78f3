// The vision tower of SmolVLM and Idefics 3: SigLIP's layers on one square tile, whose patches are then joined.
#include "import/blocks/tower.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {

VisionInfo smolvlm_tower(Net& net, const TowerSettings& settings) {
  const bool is_gguf = net.is_gguf;
  const std::string patch_layer = is_gguf ? "patch_embd" : "embeddings.patch_embedding";
  const Module root = tower_root(net, patch_layer + ".weight", {"model.vision_model.", "vision_model."});
  Transformer tower = {.width = settings.size("hidden_size", "embedding_length", 1152),
                       .heads = settings.size("num_attention_heads", "attention.head_count", 16),
                       .layers = settings.size("num_hidden_layers", "block_count", 12, kMostLayers),
                       .mlp = {.activation = settings.activation("hidden_act"), .has_bias = true}};
  const Module layers = root / (is_gguf ? "blk" : "encoder.layers");
  if (is_gguf) tower.names = {"ln1", {"attn_q", "attn_k", "attn_v"}, "attn_out", "ln2", "ffn_up", "ffn_down"};
  // The first projector files have these two names the wrong way round.
  if (is_gguf && (layers / "0.ffn_down").rows() != tower.width) std::swap(tower.names.up, tower.names.down);
  tower.mlp.width = (layers / "0" / tower.names.up).rows();
  const int64_t patch = settings.size("patch_size", "patch_size", 32);
  const int64_t side = settings.size("image_size", "image_size", 224) / patch;
  const int64_t merge = is_gguf ? settings.size("", "projector.scale_factor", 2)
                                : size_in(settings.whole(), "scale_factor", 2, kLargestHead);
  net.epsilon = settings.epsilon("layer_norm_eps", 1e-6);

  const TowerInputs inputs(net, patch, merge);
  Term x = project_patches(root / patch_layer / "weight", inputs.patches, {tower.width, 3, patch, patch}) +
           net.constant(parameter(root / patch_layer / "bias", tower.width));
  const Module table = root / (is_gguf ? "position_embd" : "embeddings.position_embedding");
  x = (x + exact_rows(table, {side * side, tower.width}, inputs.rows() * static_cast<double>(side) + inputs.columns()))
          .with_axis(0);
  for (int64_t index = 0; index < tower.layers; ++index) x = tower.pre_norm_layer(layers / std::to_string(index), x);
  x = inputs.merged(layer_norm(root / (is_gguf ? "post_ln" : "post_layernorm"), x));
  const std::string connector = "connector.modality_projection.proj";
  const std::string projection =
      is_gguf ? "mm.model.fc" : net.checkpoint.find_prefix(connector + ".weight", {"model."}) + connector;
  finish_tower(root, stored_linear(net.as_stored(projection), x));
  return {.lack = ""};
}

}  // namespace nybble::families
