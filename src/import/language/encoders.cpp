// The encoders of Hugging Face folders and GGUF files. An absent key has the value that transformers gives it.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "import/blocks.h"
#include "import/language/encoder.h"

namespace nybble::language {
namespace {

constexpr std::string_view kGgufExportRemedy = "Export the model's Hugging Face folder to ONNX.";

EncoderNames bert_names(const Checkpoint& checkpoint, const char* prefix) {
  return {.prefix = checkpoint.find_prefix("embeddings.word_embeddings.weight", {prefix}),
          .embedding = "embeddings.word_embeddings",
          .token_types = "embeddings.token_type_embeddings",
          .positions = "embeddings.position_embeddings",
          .embedding_norm = "embeddings.LayerNorm",
          .layers = "encoder.layer.",
          .qkv = QkvNames{"attention.self.query", "attention.self.key", "attention.self.value"},
          .attention_output = "attention.output.dense",
          .attention_norm = "attention.output.LayerNorm",
          .up = "intermediate.dense",
          .down = "output.dense",
          .mlp_norm = "output.LayerNorm"};
}

EncoderSpec bert_like(const Json& config, const Checkpoint& checkpoint, const char* prefix) {
  refuse_flag(config, "is_decoder", kDecoderRemedy);
  if (const auto type = config.get_or<std::string>("position_embedding_type", "absolute"); type != "absolute")
    fail("the position_embedding_type '{}' is not supported. Export the model to ONNX.", printable(type));
  return {.names = bert_names(checkpoint, prefix),
          .style = {.norm = {.epsilon = static_cast<float>(amount_in(config, "layer_norm_eps", 1e-12))}},
          .width = size_in(config, "hidden_size", 768),
          .mlp_width = size_in(config, "intermediate_size", 3072),
          .heads = size_in(config, "num_attention_heads", 12),
          .layers = size_in(config, "num_hidden_layers", 12, kMostLayers),
          .activation = activation_named(config.get_or<std::string>("hidden_act", "gelu"))};
}

EncoderSpec with_classifier(EncoderSpec spec, const Json& config, const Checkpoint& checkpoint,
                            const Classifier& of_texts) {
  for (const std::string& name : config.get_or<std::vector<std::string>>("architectures", {})) {
    if (name.ends_with("ForSequenceClassification")) spec.classifier = of_texts;
    if (name.ends_with("ForTokenClassification")) spec.classifier = {.output = "classifier"};
  }
  if (spec.classifier && !checkpoint.has(spec.classifier->output + ".weight")) {
    fail(
        "it has no tensor '{}.weight', though the architectures of config.json name a classifier. Take that name out "
        "to get the last hidden state, or export a head of its own design to ONNX.",
        spec.classifier->output);
  }
  return spec;
}

EncoderSpec bert(const Json& config, Checkpoint& checkpoint) {
  const EncoderSpec spec = bert_like(config, checkpoint, "bert.");
  return with_classifier(spec, config, checkpoint,
                         {.pooler = spec.names.prefix + "pooler.dense", .output = "classifier"});
}

EncoderSpec roberta_like(const Json& config, const Checkpoint& checkpoint, const char* prefix) {
  EncoderSpec spec = bert_like(config, checkpoint, prefix);
  spec.padding_token = 1;
  return with_classifier(spec, config, checkpoint, {.pooler = "classifier.dense", .output = "classifier.out_proj"});
}

EncoderSpec roberta(const Json& config, Checkpoint& checkpoint) {
  EncoderSpec spec = roberta_like(config, checkpoint, "roberta.");
  spec.padding_token = config.get_or<int64_t>("pad_token_id", 1);
  if (*spec.padding_token < 0 || *spec.padding_token > kLargestSize) config.at("pad_token_id").refuse("a token's id");
  return spec;
}

EncoderSpec mpnet(const Json& config, Checkpoint& checkpoint) {
  EncoderSpec spec = roberta_like(config, checkpoint, "mpnet.");
  spec.names.token_types = "";
  spec.names.relative_bias = "encoder.relative_attention_bias";
  spec.names.qkv = QkvNames{"attention.attn.q", "attention.attn.k", "attention.attn.v"};
  spec.names.attention_output = "attention.attn.o";
  spec.names.attention_norm = "attention.LayerNorm";
  return spec;
}

EncoderSpec distilbert(const Json& config, Checkpoint& checkpoint) {
  EncoderSpec spec = {
      .names = bert_names(checkpoint, "distilbert."),
      .style = {.norm = {.epsilon = 1e-12f}},
      .width = size_in(config, "hidden_size", size_in(config, "dim", 768)),
      .mlp_width = size_in(config, "hidden_dim", 3072),
      .heads = size_in(config, "num_attention_heads", size_in(config, "n_heads", 12)),
      .layers = size_in(config, "num_hidden_layers", size_in(config, "n_layers", 6, kMostLayers), kMostLayers),
      .activation = activation_named(config.get_or<std::string>("activation", "gelu"))};
  spec.names.token_types = "";
  pass_over(config, {"layer_norm_eps"});  // transformers has it fixed.
  spec.names.layers = "transformer.layer.";
  spec.names.qkv = QkvNames{"attention.q_lin", "attention.k_lin", "attention.v_lin"};
  spec.names.attention_output = "attention.out_lin";
  spec.names.attention_norm = "sa_layer_norm";
  spec.names.up = "ffn.lin1";
  spec.names.down = "ffn.lin2";
  spec.names.mlp_norm = "output_layer_norm";
  return with_classifier(spec, config, checkpoint, {"pre_classifier", kRelu, "classifier"});
}

// A pooler and an output layer. Releases that saved a model without its head left their elements out.
std::optional<Classifier> gguf_classifier(const Metadata& metadata, const Checkpoint& checkpoint) {
  const bool has_pooler = checkpoint.has_elements("cls.weight");
  const bool has_output = checkpoint.has_elements("cls.output.weight");
  if (has_pooler != has_output && !checkpoint.is_saved()) {
    fail(
        "of its classifier it has only '{}', so its scores would not be the model's: the converter drops BERT's "
        "pooler. Use the model's Hugging Face folder.",
        has_pooler ? "cls.weight" : "cls.output.weight");
  }
  if (!has_pooler || !has_output) return std::nullopt;

  enum Pooling : int64_t { mean = 1, first_token = 2, last_token = 3 };
  if (metadata.get_or<int64_t>("classifier.pooling_type", first_token) != first_token)
    fail("its classifier.pooling_type is not the first token, which is not supported. {}", kGgufExportRemedy);
  // DistilBERT is the one that has no token types.
  const char* usual = checkpoint.has("token_types.weight") ? "tanh" : "relu";
  const auto pooling = metadata.get_or<int64_t>("pooling_type", 0);
  return Classifier{
      .pooler = "cls",
      .activation = activation_named(metadata.get_or<std::string>("classifier.activation", usual), kGgufExportRemedy),
      .output = "cls.output",
      .keeps_hidden_state = pooling >= mean && pooling <= last_token};
}

// RoBERTa is stored as this too, without the rows of its table that come before the first position.
EncoderSpec gguf_bert(const Metadata& metadata, Checkpoint& checkpoint) {
  if (metadata.get_or("attention.causal", false))
    fail("its attention.causal is true, which is not supported for this architecture. {}", kGgufExportRemedy);
  return {.names = EncoderNames{.embedding = "token_embd",
                                .token_types = checkpoint.has("token_types.weight") ? "token_types" : "",
                                .positions = "position_embd",
                                .embedding_norm = "token_embd_norm",
                                .layers = "blk.",
                                .qkv = gguf_qkv_names(checkpoint),
                                .attention_output = "attn_output",
                                .attention_norm = "attn_output_norm",
                                .up = "ffn_up",
                                .down = "ffn_down",
                                .mlp_norm = "layer_output_norm"},
          .style = {.norm = {.epsilon = static_cast<float>(metadata.positive("attention.layer_norm_epsilon"))}},
          .width = metadata.size("embedding_length"),
          .mlp_width = metadata.size("feed_forward_length"),
          .heads = metadata.size("attention.head_count"),
          .layers = metadata.size("block_count", {}, kMostLayers),
          .classifier = gguf_classifier(metadata, checkpoint),
          .ignores_other_heads = checkpoint.is_saved()};
}

constexpr auto kFolderEncoders = std::to_array<Architecture<Json, EncoderSpec>>({
    {"bert", bert},
    {"camembert", roberta},
    {"distilbert", distilbert},
    {"mpnet", mpnet},
    {"roberta", roberta},
    {"xlm-roberta", roberta},
});

constexpr auto kGgufEncoders = std::to_array<Architecture<Metadata, EncoderSpec>>({{"bert", gguf_bert}});

}  // namespace

std::span<const Architecture<Json, EncoderSpec>> folder_encoders() { return kFolderEncoders; }
std::span<const Architecture<Metadata, EncoderSpec>> gguf_encoders() { return kGgufEncoders; }

}  // namespace nybble::language
