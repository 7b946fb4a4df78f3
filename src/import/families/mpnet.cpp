// MPNet: RoBERTa, with a bias on each score for the distance between its two tokens.
#include "import/blocks/encoder.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {

void mpnet(Net& net) {
  EncoderSizes sizes = read_bert_sizes(net);
  sizes.padding_token = 1;
  Encoder encoder(net, "mpnet.", sizes);

  Term x = encoder.embed(/*has_token_types=*/false);
  const Term bias = DistanceBuckets().both_ways(net / "encoder.relative_attention_bias", sizes.heads, x.length(1));
  const float scale = inverse_root(static_cast<double>(encoder.head_size()));
  for (const Module& layer : encoder.layers("encoder.layer")) {
    const Term mixed =
        encoder.mix_with_bias(layer, encoder.project(layer / "attention.attn", {"q", "k", "v"}, x), scale, bias);
    x = layer_norm(layer / "attention.LayerNorm", linear(layer / "attention.attn.o", mixed, {sizes.width}) + x);
    x = layer_norm(layer / "output.LayerNorm",
                   mlp(layer / "intermediate.dense", layer / "output.dense", x, sizes.mlp) + x);
  }
  encoder.finish(x, {.pooler = "classifier.dense", .output = "classifier.out_proj"});
}

}  // namespace nybble::families
