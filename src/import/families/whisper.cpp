// Whisper. Its encoder takes a log-mel spectrogram of a fixed length.
#include "base/error.h"
#include "import/blocks/images.h"
#include "import/blocks/seq2seq.h"
#include "import/families/families.h"

namespace nybble::families {

void whisper(Net& net) {
  const Settings& settings = net.settings;
  const Seq2Seq model(net, {.width = 384, .heads = 6, .layers = 4, .mlp = {1536}});
  const int64_t width = model.encoder.width;
  const int64_t heard = settings.size("max_source_positions", 1500);
  // They count only in other heads, in training, and for the times of single words. It never scales its embeddings.
  pass_over(settings.config(), {"scale_embedding", "use_weighted_layer_sum", "alignment_heads"});

  net.add_companion(kEncoderGraph, [&] {
    Term x = net.term(
        net.builder.input("input_features", {DType::float32, {1, settings.size("num_mel_bins", 80), 2 * heard}}));
    x = convolution(net / "encoder.conv1", x.transpose({0, 2, 1}), width, sliding(1, 3, 1, 1)).apply(Function::gelu);
    x = convolution(net / "encoder.conv2", x, width, sliding(1, 3, 2, 1)).apply(Function::gelu);
    x = x + stored_tensor(net / "encoder.embed_positions.weight", {heard, width});
    for (const Module& layer : net.numbered("encoder.layers", model.encoder.layers))
      x = model.encoder.pre_norm_layer(layer, x);
    model.store(net, layer_norm(net / "encoder.layer_norm", x));
  });

  if (net.as_stored("proj_out").has("weight") &&
      !net.checkpoint.drop_if_copy("proj_out.weight", (net / "decoder.embed_tokens.weight").name()))
    fail("its output layer differs from its embedding, which is not supported. {}", kDecoderRemedy);
  Decoder decoder(net,
                  model.decoder_sizes(settings.size("vocab_size", 51'865), settings.size("max_target_positions", 448)),
                  EncoderInfo{.reads_tokens = false, .most_positions = heard});
  Term x = decoder.embed("decoder.embed_tokens");
  x = x + decoder.embed_positions("decoder.embed_positions");
  for (const DecoderLayer& layer : decoder.layers("decoder.layers")) {
    const Term attended = model.attend_to_self(decoder, layer, layer_norm(layer / "self_attn_layer_norm", x));
    x = attended + decoder.skip(layer, x);
    x = model.attend_to_encoder(decoder, layer, layer_norm(layer / "encoder_attn_layer_norm", x)) + x;
    x = model.decoder.feed_forward(layer, layer_norm(layer / "final_layer_norm", x)) + x;
  }
  decoder.finish(layer_norm(net / "decoder.layer_norm", x));
}

}  // namespace nybble::families
