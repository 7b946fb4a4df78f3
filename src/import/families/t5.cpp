// T5, with its gated successors such as Flan-T5 and mT5. Scores have a bias for their distance, and no scale.
#include "base/error.h"
#include "import/blocks/decoder.h"
#include "import/blocks/transformer.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

// T5 has no limit of its own. The encoder's biases grow with the square of its length.
constexpr int64_t kLongestT5Input = 4096;
constexpr int64_t kLongestT5Output = 1024;

class T5 {
 public:
  explicit T5(Net& net) : net_(net), settings_(net.settings) {
    const Json& config = settings_.config();
    sizes_ = {.vocabulary = settings_.size("vocab_size", 32'128),
              .context = kLongestT5Output,
              .width = settings_.size("d_model", 512),
              .heads = settings_.size("num_heads", 8, kLargestHead),
              .head_size = settings_.size("d_kv", 64, kLargestHead),
              .epsilon = settings_.amount("layer_norm_epsilon", 1e-6),
              .is_tied = true};
    sizes_.key_heads = sizes_.heads;
    encoder_layers_ = settings_.size("num_layers", 6, kMostLayers);
    sizes_.layers = settings_.size("num_decoder_layers", encoder_layers_, kMostLayers);
    net.epsilon = static_cast<float>(sizes_.epsilon);

    const bool is_mt5 = config.get<std::string>("model_type") == "mt5";
    const auto kind = config.get_or<std::string>("feed_forward_proj", is_mt5 ? "gated-gelu" : "relu");
    is_gated_ = config.get_or("is_gated_act", kind.starts_with("gated-"));
    const std::string activation = kind == "gated-gelu" ? "gelu_new" : kind.substr(kind.find('-') + 1);
    mlp_ = {settings_.size("d_ff", 2048),
            settings_.activation("dense_act_fn", activation.c_str()),
            false,
            {"wi_0", "wi_1", "wo"}};
    scales_output_ = config.get_or("scale_decoder_outputs", config.get_or("tie_word_embeddings", true) && !is_mt5);
    buckets_ = {settings_.size("relative_attention_num_buckets", 32, kLargestHead),
                settings_.size("relative_attention_max_distance", 128, kLargestHead)};
    if (buckets_.count < 4 || buckets_.farthest <= buckets_.count / 2)
      fail("its relative_attention_num_buckets must be from 4 up, and under twice the max_distance. Correct them.");

    for (const char* name : {"decoder.embed_tokens", "encoder.embed_tokens", "shared"}) {
      if ((net / name).has("weight")) table_ = name;
      net.checkpoint.pass_over(std::string(name) + ".weight");
    }
  }

  // sentence-transformers' models have only the encoder.
  void build() {
    if (!(net_ / "decoder.final_layer_norm").has("weight")) {
      const TextBatch texts(net_, kLongestT5Input);
      net_.builder.output("last_hidden_state", encode(texts.tokens(), texts.mask()).id());
      return net_.checkpoint.refuse_unused([](std::string_view name) { return !name.starts_with("encoder."); },
                                           kExportRemedy);
    }
    net_.add_companion(kEncoderGraph, [&] {
      const Term x = encode(
          net_.term(net_.builder.input("input_ids", {DType::int64, {1, net_.builder.new_length("length", 64)}})), {});
      std::vector<std::array<Term, 2>> keys;
      for (const Module& block : net_.numbered("decoder.block", sizes_.layers))
        keys.push_back(
            {project(block / "layer.1.EncDecAttention.k", x), project(block / "layer.1.EncDecAttention.v", x)});
      store_encoded(net_, keys, sizes_.head_size);
    });
    decode();
  }

 private:
  Term project(const Module& module, const Term& x) const {
    return linear(module, x, {sizes_.heads * sizes_.head_size, false});
  }
  Term output(const Module& attention, const Term& mixed) const {
    return linear(attention / "o", mixed, {sizes_.width, false});
  }

  std::array<Term, 3> self_qkv(const Module& block, const Term& x) const {
    const int64_t width = sizes_.heads * sizes_.head_size;
    return project_qkv(block / "layer.0.SelfAttention", {"q", "k", "v"}, rms_norm(block / "layer.0.layer_norm", x),
                       width, width, false);
  }

  Term feed_forward(const Module& layer, const Term& x) const {
    const Module module = layer / "DenseReluDense";
    const Term h = rms_norm(layer / "layer_norm", x);
    return (is_gated_ ? gated_mlp(module, h, mlp_) : mlp(module / "wi", module / "wo", h, mlp_)) + x;
  }

  Term encode(const Term& tokens, const std::optional<Term>& mask) const {
    Term x = look_up(net_ / table_, table_weights(net_ / table_, sizes_.vocabulary, sizes_.width), tokens);
    const Term bias = buckets_.both_ways(net_ / "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
                                         sizes_.heads, x.length(1));
    for (const Module& block : net_.numbered("encoder.block", encoder_layers_)) {
      const std::array<Term, 3> qkv = self_qkv(block, x);
      (block / "attention").name_nodes();
      x = output(block / "layer.0.SelfAttention", attend_in_steps(qkv, sizes_.head_size, 1, bias, mask)) + x;
      x = feed_forward(block / "layer.1", x);
    }
    return rms_norm(net_ / "encoder.final_layer_norm", x);
  }

  void decode() {
    // The first models stored one that nothing reads.
    net_.checkpoint.pass_over("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.");
    Decoder decoder(net_, sizes_, EncoderInfo{.most_positions = kLongestT5Input});
    Term x = decoder.embed(table_);
    const Term biases = buckets_.backwards(net_ / "decoder.block.0.layer.0.SelfAttention.relative_attention_bias",
                                           sizes_.heads, sizes_.context);
    for (const DecoderLayer& block : decoder.layers("decoder.block")) {
      const Term mixed = decoder.mix(block, self_qkv(block, x), {.scale = 1, .biases = biases});
      x = output(block / "layer.0.SelfAttention", mixed) + decoder.skip(block, x);
      const Module cross = block / "layer.1.EncDecAttention";
      const Term queries = project(cross / "q", rms_norm(block / "layer.1.layer_norm", x));
      x = feed_forward(block / "layer.2", output(cross, decoder.mix_encoded(block, queries, {.scale = 1})) + x);
    }
    decoder.norm_and_finish(net_ / "decoder.final_layer_norm", x,
                            {.divisor = scales_output_ ? std::sqrt(sizes_.width) : 1});
  }

  Net& net_;
  const Settings& settings_;
  DecoderSizes sizes_;
  int64_t encoder_layers_;
  Mlp mlp_;
  bool is_gated_;
  bool scales_output_;
  DistanceBuckets buckets_;
  const char* table_ = "shared";
};

}  // namespace

void t5(Net& net) { T5(net).build(); }

}  // namespace nybble::families
