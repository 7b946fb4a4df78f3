// BERT, and RoBERTa, whose positions skip the padding. GGUF stores RoBERTa and DistilBERT as BERT.
#include "import/blocks/encoder.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

Term bert_layers(Encoder& encoder, const EncoderSizes& sizes) {
  Term x = encoder.embed(/*has_token_types=*/true);
  for (const Module& layer : encoder.layers("encoder.layer")) {
    const Term rest = encoder.needed_of(layer, x);
    const Term mixed = encoder.attend(layer, "attention.self", {"query", "key", "value"}, x);
    x = finish_bert_layer(layer, rest, encoder.needed_of(layer, mixed), sizes);
  }
  return x;
}

}  // namespace

void bert(Net& net) {
  const EncoderSizes sizes = read_bert_sizes(net);
  Encoder encoder(net, "bert.", sizes);
  encoder.finish(bert_layers(encoder, sizes), {.pooler = net.prefix() + "pooler.dense", .output = "classifier"});
}

void roberta(Net& net) {
  const Json& config = net.settings.config();
  const auto padding_token = config.get_or<int64_t>("pad_token_id", 1);
  if (padding_token < 0 || padding_token > kLargestSize) config.at("pad_token_id").refuse("a token's id");
  EncoderSizes sizes = read_bert_sizes(net);
  sizes.padding_token = padding_token;
  Encoder encoder(net, "roberta.", sizes);
  encoder.finish(bert_layers(encoder, sizes), {.pooler = "classifier.dense", .output = "classifier.out_proj"});
}

}  // namespace nybble::families
