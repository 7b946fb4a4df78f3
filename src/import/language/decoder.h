// One description of every model that generates text. It is filled in from config.json or from GGUF metadata.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "import/language/layers.h"
#include "import/language/rope.h"
#include "import/language/settings.h"
#include "ir/decoder.h"

namespace nybble::language {

// The model's modules, in the order in which they run. An empty name is a module that the model lacks.
struct DecoderNames {
  std::string embedding;
  std::string positions;
  std::string layers;  // Those below, down to the final norm, come after this and a layer's number.

  std::string attention_norm;
  QkvNames qkv;
  std::string query_norm;  // Of each head.
  std::string key_norm;
  std::string attention_output;
  std::string post_attention_norm;  // Before the residual is added.

  std::string mlp_norm;
  std::string gate;  // The same as `up` where one matrix holds the gate's rows and then its own.
  std::string up;
  std::string down;
  std::string post_mlp_norm;

  std::string final_norm;
  std::string output;
};

struct DecoderLayer {
  float scale = 1;     // Of the attention's scores.
  int64_t window = 0;  // As in Attention.
  bool has_rope = true;
};

struct DecoderSpec {
  DecoderNames names;
  LayerStyle style;
  int64_t vocabulary = 0;
  int64_t context = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  std::vector<DecoderLayer> layers;
  Elementwise activation = {Function::silu};

  Rope rope;
  Rope window_rope;  // For the layers that have a window.
  bool turns_neighbours = false;

  bool has_qkv_bias = false;
  bool has_attention_output_bias = false;
  bool has_mlp_bias = false;
  bool has_output_bias = false;
  bool is_tied = false;  // One matrix may serve as both embedding and output layer.
  float embedding_scale = 1;
  float attention_softcap = 0;
  float logit_softcap = 0;
};

std::span<const Architecture<Json, DecoderSpec>> folder_decoders();
std::span<const Architecture<Metadata, DecoderSpec>> gguf_decoders();

DecoderInfo build_decoder(Builder& builder, const DecoderSpec& spec, Checkpoint& checkpoint);

}  // namespace nybble::language
