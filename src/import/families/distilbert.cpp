// DistilBERT: BERT under other names, with no token types.
#include "import/blocks/encoder.h"
#include "import/families/families.h"

namespace nybble::families {

void distilbert(Net& net) {
  const Settings& settings = net.settings;
  const EncoderSizes sizes = {
      .width = settings.size("hidden_size", settings.size("dim", 768)),
      .heads = settings.size("num_attention_heads", settings.size("n_heads", 12)),
      .layers = settings.size("num_hidden_layers", settings.size("n_layers", 6, kMostLayers), kMostLayers),
      .mlp = {settings.size("hidden_dim", 3072), settings.activation("activation", "gelu", kExportRemedy), true}};
  pass_over(settings.config(), {"layer_norm_eps"});  // transformers has it fixed.
  Encoder encoder(net, "distilbert.", sizes);

  Term x = encoder.embed(/*has_token_types=*/false);
  for (const Module& layer : encoder.layers("transformer.layer")) {
    const Term rest = encoder.needed_of(layer, x);
    const Term mixed = encoder.needed_of(layer, encoder.attend(layer, "attention", {"q_lin", "k_lin", "v_lin"}, x));
    x = layer_norm(layer / "sa_layer_norm", linear(layer / "attention.out_lin", mixed, {sizes.width}) + rest);
    x = layer_norm(layer / "output_layer_norm", mlp(layer / "ffn.lin1", layer / "ffn.lin2", x, sizes.mlp) + x);
  }
  encoder.finish(x, {"pre_classifier", kRelu, "classifier"});
}

}  // namespace nybble::families
