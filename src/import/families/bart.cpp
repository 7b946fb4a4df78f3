// BART. As a classifier, its decoder reads the encoder's text again, and the last token decides.
#include "import/blocks/seq2seq.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr int64_t kBartPositionOffset = 2;

class Bart {
 public:
  explicit Bart(Net& net)
      : net_(net),
        model_(net, {.width = 1024, .heads = 16, .mlp = {4096}}),
        sizes_(model_.decoder_sizes(net.settings.size("vocab_size", 50'265),
                                    net.settings.size("max_position_embeddings", 1024))),
        scale_(net.settings.flag("scale_embedding") ? std::sqrt(sizes_.width) : 1) {
    if (!net.settings.flag("tie_word_embeddings", true)) net.settings.config().at("tie_word_embeddings").refuse("true");
    for (const char* name : {"decoder.embed_tokens", "encoder.embed_tokens", "shared"}) {
      if ((net / name).has("weight")) table_ = name;
      net.checkpoint.pass_over((net / name / "weight").name());
    }
  }

  void generate() {
    net_.add_companion(kEncoderGraph, [&] {
      const Dims shape = {1, net_.builder.new_length("length", std::min<int64_t>(sizes_.context, 128))};
      model_.store(net_, encode(net_.term(net_.builder.input("input_ids", {DType::int64, shape}))));
    });
    Decoder decoder(net_, sizes_, EncoderInfo{.most_positions = sizes_.context});
    Term x = decoder.embed(table_, scale_);
    x = layer_norm(net_ / "decoder.layernorm_embedding",
                   x + decoder.embed_positions("decoder.embed_positions", kBartPositionOffset));
    for (const DecoderLayer& layer : decoder.layers("decoder.layers")) {
      const Term attended = model_.attend_to_self(decoder, layer, x);
      x = layer_norm(layer / "self_attn_layer_norm", attended + decoder.skip(layer, x));
      x = layer_norm(layer / "encoder_attn_layer_norm", model_.attend_to_encoder(decoder, layer, x) + x);
      x = layer_norm(layer / "final_layer_norm", model_.decoder.feed_forward(layer, x) + x);
    }
    decoder.finish(x);
  }

  void classify() {
    const Json& config = net_.settings.config();
    const TextBatch texts(net_, sizes_.context);
    model_.encoder.mask = model_.cross.mask = texts.mask();
    const Term encoded = encode(texts.tokens());
    const Term start = texts.tokens().filled(static_cast<double>(config.get_or<int64_t>("decoder_start_token_id", 2)),
                                             {texts.size(), 1});
    Term x = embed("decoder", joined(1, {start, texts.tokens()}).narrow(1, 0, texts.length()));
    for (const Module& layer : net_.numbered("decoder.layers", sizes_.layers)) {
      x = layer_norm(layer / "self_attn_layer_norm", model_.decoder.output(layer, model_.decoder.mix(layer, x)) + x);
      x = layer_norm(layer / "encoder_attn_layer_norm",
                     model_.cross.output(layer, model_.cross.mix(layer, x, encoded)) + x);
      x = layer_norm(layer / "final_layer_norm", model_.decoder.feed_forward(layer, x) + x);
    }
    const Module head = net_.as_stored("classification_head");
    x = linear(head / "dense", texts.last(x, config.get_or<int64_t>("pad_token_id", 1)),
               {sizes_.width, true, {Function::tanh}});
    net_.builder.output("logits", stored_linear(head / "out_proj", x, true).id());
    net_.checkpoint.refuse_unused([](std::string_view) { return false; }, kExportRemedy);
  }

 private:
  Term embed(const std::string& half, const Term& tokens) const {
    const Module places = net_ / half / "embed_positions";
    places.name_nodes();
    net_.builder.assume().require(
        is_less(tokens.length(1), sizes_.context + 1),
        fmt::format("input_ids is {{}}, but the model takes at most {} tokens. Shorten the text.", sizes_.context),
        {tokens.shape()});
    Term x = look_up(net_ / table_, table_weights(net_ / table_, sizes_.vocabulary, sizes_.width), tokens);
    if (scale_ != 1) x = x * scale_;
    const Term rows = positions(net_.builder, tokens.length(1)) + double{kBartPositionOffset};
    return layer_norm(net_ / half / "layernorm_embedding",
                      x + exact_rows(places, {sizes_.context + kBartPositionOffset, sizes_.width}, rows));
  }

  Term encode(const Term& tokens) const {
    Term x = embed("encoder", tokens);
    for (const Module& layer : net_.numbered("encoder.layers", model_.encoder.layers))
      x = model_.encoder.post_norm_layer(layer, x);
    return x;
  }

  Net& net_;
  Seq2Seq model_;
  DecoderSizes sizes_;
  double scale_;
  const char* table_ = "shared";
};

}  // namespace

void bart(Net& net) {
  for (const char* stamp : {"model.encoder.version", "model.decoder.version"}) net.checkpoint.pass_over(stamp);
  net.settings.task() == Settings::Task::classify_texts ? Bart(net).classify() : Bart(net).generate();
}

}  // namespace nybble::families
