// The Vision Transformer.
#include "import/blocks/images.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {

void vit(Net& net) {
  constexpr LayerNames kNames = {
      "layernorm_before",       {"attention.attention.query", "attention.attention.key", "attention.attention.value"},
      "attention.output.dense", "layernorm_after",
      "intermediate.dense",     "output.dense"};
  const Settings& settings = net.settings;
  const Transformer vit = read_transformer(
      net, settings.config(), {.names = kNames, .has_qkv_bias = settings.flag("qkv_bias", true)}, "gelu", 1e-12);
  net.find_prefix("embeddings.cls_token", {"vit."});
  const Module classifier = net.as_stored("classifier");
  const bool classifies = gives_logits(classifier);

  Term x = image_input(net, settings.size("num_channels", 3), settings.size("image_size", kUsualImageSide));
  x = embed_patches(net / "embeddings.patch_embeddings.projection", x, vit.width, settings.size("patch_size", 16));
  x = joined(1, {learned_tokens(net / "embeddings.cls_token", 1, x), x});
  x = x + stored_tensor(net / "embeddings.position_embeddings", {1, x.length(1).value(), vit.width});
  int64_t left = vit.layers;
  for (const Module& layer : net.numbered("encoder.layer", vit.layers)) {
    --left;
    x = vit.pre_norm_layer(layer, x, /*keeps_first_only=*/classifies && left == 0);
  }
  x = layer_norm(net / "layernorm", x);

  if (classifies) {
    net.builder.output("logits", stored_linear(classifier, x.at(1, 0), true).id());
  } else {
    net.builder.output("last_hidden_state", x.id());
    if (const Module pooler = net / "pooler.dense"; pooler.has("weight") && !net.is_headless()) {
      const Linear layer = {pooler.rows(), true, settings.activation("pooler_act", "tanh", kExportRemedy)};
      net.builder.output("pooler_output", linear(pooler, x.at(1, 0), layer).id());
    }
  }
  refuse_unused_in(net, {"embeddings.", "encoder."});
}

}  // namespace nybble::families
