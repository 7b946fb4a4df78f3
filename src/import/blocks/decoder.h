// The parts of a model that generates text. ir/decoder.h gives its inputs and output.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "import/blocks/layers.h"

namespace nybble::families {

// As defaults, these are Llama's.
struct DecoderSizes {
  int64_t vocabulary = 32'000;
  int64_t context = 2048;
  int64_t width = 4096;
  int64_t mlp_width = 11'008;
  int64_t layers = 32;
  int64_t heads = 32;
  int64_t key_heads = 0;  // As a default, 0 for as many as heads.
  int64_t head_size = 0;  // As a default, 0 for width / heads.
  double epsilon = 1e-6;
  bool is_tied = false;  // One matrix may serve as both embedding and output layer.
};

// Reads Llama's keys, and finds the prefix of Llama's modules.
DecoderSizes read_llama_sizes(Net& net, const DecoderSizes& usual);
Mlp read_llama_mlp(const Net& net, const DecoderSizes& sizes);

struct DecoderLayer : Module {
  int64_t index = 0;
};

struct SelfAttention {
  const char* module = "self_attn";
  QkvNames qkv = {};
  const char* output = "o_proj";
  bool has_qkv_bias = false;
  bool has_output_bias = has_qkv_bias;
  bool norms_heads = false;  // With q_norm and k_norm.
  bool has_rope = true;
  std::optional<float> scale = {};  // Of the scores; otherwise 1 / sqrt(head size).
  float softcap = 0;
};

class Decoder {
 public:
  Decoder(Net& net, const DecoderSizes& sizes);

  // Without these, no layer has a window or RoPE.
  void read_windows(const WindowDefaults& usual) { windows_ = net_.settings.windows(sizes_.layers, usual); }
  void read_rope(const RopeDefaults& usual = {}) {
    ropes_ = net_.settings.ropes(sizes_.head_size, sizes_.context, usual);
  }

  // The scale is of tokens' rows, and not of the embeddings that are given in their place.
  Term embed(const char* module = "embed_tokens", double scale = 1);
  // From a table, which then bounds the context.
  Term embed_positions(const char* module);
  std::vector<DecoderLayer> layers(const char* path = "layers") const;

  // After the last layer's attention, only the rows whose logits are wanted go on. `skip` gives the same rows of `x`.
  Term attend(const DecoderLayer& layer, const Term& x, const SelfAttention& attention);
  Term skip(const DecoderLayer& layer, const Term& x);

  // Adds the output layer. Under a `softcap`, `x` must have been divided by it: in the weights, that would untie them.
  void finish(const Term& x, float softcap = 0);

 private:
  Rotation rotation(bool has_window);
  Term norm_heads(const Module& module, const Term& x) const;

  Net& net_;
  DecoderSizes sizes_;
  std::vector<int64_t> windows_;
  Ropes ropes_;
  std::array<ValueId, DecoderInfo::kInputCount> inputs_{};
  Module output_;
  ValueId output_weights_ = kAbsent;
  bool has_position_table_ = false;
  Rotation rotation_;
  Rotation window_rotation_;
};

inline float inverse_root(double value) { return static_cast<float>(1 / std::sqrt(value)); }

}  // namespace nybble::families
