#include "import/blocks/seq2seq.h"

namespace nybble::families {
namespace {

constexpr float kSeq2SeqEpsilon = 1e-5f;

Transformer read_half(const Settings& settings, const std::string& half, Transformer usual) {
  usual.width = settings.size("d_model", usual.width);
  usual.heads = settings.size(half + "_attention_heads", usual.heads);
  usual.layers = settings.size(half + "_layers", usual.layers, kMostLayers);
  usual.mlp = {settings.size(half + "_ffn_dim", usual.mlp.width), settings.activation("activation_function", "gelu"),
               true};
  usual.names = {.attention_norm = "self_attn_layer_norm", .mlp_norm = "final_layer_norm", .up = "fc1", .down = "fc2"};
  return usual;
}

}  // namespace

Seq2Seq::Seq2Seq(Net& net, const Transformer& usual)
    : encoder(read_half(net.settings, "encoder", usual)),
      decoder(read_half(net.settings, "decoder", usual)),
      cross(decoder) {
  decoder.is_causal = true;
  cross.names = {"encoder_attn_layer_norm",
                 {"encoder_attn.q_proj", "encoder_attn.k_proj", "encoder_attn.v_proj"},
                 "encoder_attn.out_proj"};
  net.epsilon = kSeq2SeqEpsilon;
  net.find_prefix("encoder.embed_positions.weight", {"model."});
}

DecoderSizes Seq2Seq::decoder_sizes(int64_t vocabulary, int64_t context) const {
  return {.vocabulary = vocabulary,
          .context = context,
          .width = decoder.width,
          .layers = decoder.layers,
          .heads = decoder.heads,
          .key_heads = decoder.heads,
          .head_size = decoder.head_size(),
          .epsilon = kSeq2SeqEpsilon,
          .is_tied = true};
}

void Seq2Seq::store(Net& net, const Term& x) const {
  std::vector<std::array<Term, 2>> layers;
  for (const Module& layer : net.numbered("decoder.layers", cross.layers))
    layers.push_back({cross.keys(layer, x), linear(layer / cross.names.qkv.values, x, {cross.width})});
  store_encoded(net, layers, cross.head_size());
}

Term Seq2Seq::attend_to_self(Decoder& steps, const DecoderLayer& layer, const Term& x) const {
  const auto project = [&](const char* name) { return linear(layer / name, x, {decoder.width}); };
  return decoder.output(layer, steps.mix(layer, {project(decoder.names.qkv.queries), decoder.keys(layer, x),
                                                 project(decoder.names.qkv.values)}));
}

Term Seq2Seq::attend_to_encoder(Decoder& steps, const DecoderLayer& layer, const Term& x) const {
  return cross.output(layer, steps.mix_encoded(layer, linear(layer / cross.names.qkv.queries, x, {cross.width})));
}

}  // namespace nybble::families
