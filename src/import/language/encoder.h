// One description of every BERT-style model. It is filled in from config.json or from GGUF metadata.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>

#include "import/language/layers.h"
#include "import/language/settings.h"
#include "nybble/tensor_info.h"

namespace nybble::language {

// The model's modules, in the order in which they run. An empty name is a module that the model lacks.
struct EncoderNames {
  std::string prefix;  // Of all these.
  std::string embedding;
  std::string token_types;
  std::string positions;
  std::string embedding_norm;
  std::string relative_bias;  // Of the scores, by the distance between two tokens.
  std::string layers;         // Those below come after this and a layer's number.

  QkvNames qkv;
  std::string attention_output;
  std::string attention_norm;
  std::string up;
  std::string down;
  std::string mlp_norm;
};

// With a pooler it classifies each text by its first token, and without, each token.
struct Classifier {
  std::string pooler;
  Elementwise activation = {Function::tanh};
  std::string output;
  bool keeps_hidden_state = false;  // As a second output.
};

struct EncoderSpec {
  EncoderNames names;
  LayerStyle style;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t heads = 0;
  int64_t layers = 0;
  Elementwise activation = {Function::gelu};
  // If there is one, it is also the position of padding, and the other tokens count on from it.
  std::optional<int64_t> padding_token;
  std::optional<Classifier> classifier;
  bool ignores_other_heads = true;
};

std::span<const Architecture<Json, EncoderSpec>> folder_encoders();
std::span<const Architecture<Metadata, EncoderSpec>> gguf_encoders();

// Gives the optional inputs that are not in the graph, because `overridden_inputs` does not name them. Those that
// an ONNX export would require have named axes.
std::vector<TensorInfo> build_encoder(Builder& builder, const EncoderSpec& spec, Checkpoint& checkpoint,
                                      const std::set<std::string>& overridden_inputs);

}  // namespace nybble::language
