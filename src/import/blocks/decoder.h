// The parts of a model that generates text. ir/decoder.h gives its inputs and output. One that was made to embed or
// classify takes a TextBatch instead, and has an encoder's outputs.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "import/blocks/layers.h"
#include "import/blocks/text_batch.h"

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
  bool is_tied = false;           // One matrix may serve as both embedding and output layer.
  bool is_bidirectional = false;  // As a default, whether it may be.
};

// Reads Llama's keys, and finds the prefix of the modules by that of the last norm.
DecoderSizes read_llama_sizes(Net& net, const DecoderSizes& usual, const std::string& last_norm = "norm");
Mlp read_llama_mlp(const Net& net, const DecoderSizes& sizes);

struct DecoderLayer : Module {
  int64_t index = 0;
};

struct Scoring {
  int64_t head_size = 0;            // 0 for the model's.
  std::optional<float> scale = {};  // Otherwise 1 / sqrt(head size).
  float softcap = 0;
  bool has_rope = true;
  std::optional<Term> sinks = {};
  std::optional<Term> biases = {};  // As CachedAttention takes them. They bound the context.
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

// Ends an encoder's graph. Each pair is a decoder layer's keys and values, [1, length, heads * size].
void store_encoded(Net& net, const std::vector<std::array<Term, 2>>& layers, int64_t head_size);

struct LogitScaling {
  double divisor = 1;
  double softcap = 0;
};

// Where a prediction head's modules are.
struct PredictionHead {
  Module layer;
  Module token_norm;
  Module hidden_norm;
  Module projection;
  Module last_norm;

  // As DeepSeek's models and GGUF files have it: as one more layer.
  static PredictionHead after_layers(Net& net, int64_t layers);
};

class Decoder {
 public:
  // With an encoder, its graph has stored keys for each layer: see `store_encoded`.
  Decoder(Net& net, const DecoderSizes& sizes, std::optional<EncoderInfo> encoder = {});

  // Without these, no layer has a window or RoPE.
  void read_windows(const WindowDefaults& usual) { windows_ = net_.settings.windows(sizes_.layers, usual); }
  void read_rope(const RopeDefaults& usual = {}) {
    ropes_ = net_.settings.ropes(sizes_.head_size, sizes_.context, usual);
  }
  bool has_window(int64_t layer) const { return windows_[layer] != 0; }
  // The last layer has none, whatever the settings say.
  void open_last_window() { windows_.back() = 0; }
  const Ropes& ropes() const { return ropes_; }
  const DecoderSizes& sizes() const { return sizes_; }

  // The scale is of tokens' rows, and not of the embeddings that are given in their place.
  Term embed(const char* module = "embed_tokens", double scale = 1);
  // From a table, which then bounds the context. Its first `offset` rows are idle.
  Term embed_positions(const char* module, int64_t offset = 0);
  std::vector<DecoderLayer> layers(const char* path = "layers") const;

  // The tokens' rows of another table.
  Term look_up_tokens(const Module& table, int64_t rows, int64_t width);

  // Once the last layer that keeps a state has done so, only the rows whose logits are wanted go on. That is the last
  // of all, unless this names another.
  void end_state_at(int64_t layer) { last_stateful_ = texts_ ? sizes_.layers : layer; }
  // The rows of `x` that go on from this layer.
  Term skip(const DecoderLayer& layer, const Term& x);
  // The same, for a value that has all the rows in any layer.
  Term rows_after(const DecoderLayer& layer, const Term& x);

  // The whole of an ordinary attention module. It gives the rows that go on, as the next two do.
  Term attend(const DecoderLayer& layer, const Term& x, const SelfAttention& attention);
  // From queries, keys and values to the input of its output layer.
  Term mix(const DecoderLayer& layer, const std::array<Term, 3>& qkv, const Scoring& scoring = {});
  // The same with the keys and values of an earlier layer.
  Term mix_shared(const DecoderLayer& layer, int64_t source_layer, const Term& queries, const Scoring& scoring);
  // After the layer's own attention, and of the rows that go on: the same with what the encoder stored for the layer.
  Term mix_encoded(const DecoderLayer& layer, const Term& queries, const Scoring& scoring = {});
  // The layer's result, with the part of the images' embeddings that is meant for it, if there is one.
  Term add_image_features(const DecoderLayer& layer, const Term& x);
  // A CachedConv or a Recurrence, with a state of its own. The inputs are those before the positions.
  Term carry_state(Op op, std::vector<ValueId> inputs);

  // Between `embed` and the first layer: adds kHeadGraph, if it is wanted and the model has it.
  using LayerFunction = FunctionRef<Term(Decoder&, const DecoderLayer&, const Term& x)>;
  void add_prediction_head(const PredictionHead& head, LayerFunction layer);

  // Adds the output layer.
  void finish(const Term& x) { texts_ ? finish_texts(x) : finish_logits(x, 0); }
  // The same after an RMS norm, whose gains take the logits' divisors: in the weights, those would untie them.
  void norm_and_finish(const Module& norm, const Term& x, const LogitScaling& scaling);

 private:
  struct StoredKeys {
    int64_t cache_layer = 0;
    int64_t heads = 0;
  };

  void check_tower();
  void build_head(const PredictionHead& head, LayerFunction layer);
  Term embedding_part(int64_t index) const;
  void add_logits(const Term& x, float softcap);
  void finish_logits(const Term& x, float softcap);
  void finish_texts(const Term& rows);
  void refuse_unused();
  Rotation rotation(bool has_window);
  Term grown(const Term& queries);
  ValueId wanted_rows(ValueId value);
  Term add_attention(const DecoderLayer& layer, CachedAttention op, std::vector<ValueId> qkv, const Scoring& scoring);

  Net& net_;
  DecoderSizes sizes_;
  std::optional<TextBatch> texts_;
  std::vector<int64_t> windows_;
  Ropes ropes_;
  std::array<ValueId, DecoderInfo::kInputCount> inputs_{};
  std::optional<EncoderInfo> encoder_;
  ValueId places_ = kAbsent;
  ValueId ends_ = kAbsent;
  ValueId encodings_ = kAbsent;
  ValueId scored_ = kAbsent;
  Module output_;
  // Those that hold the two matrices. They may be one.
  Module token_table_;
  Module output_table_;
  ValueId output_weights_ = kAbsent;
  std::string output_tensor_;
  bool has_position_table_ = false;
  Rotation rotation_;
  Rotation window_rotation_;
  int64_t last_stateful_;
  int64_t cache_layers_ = 0;
  std::map<int64_t, StoredKeys> stored_keys_;  // By the model's layer.
  std::map<ValueId, ValueId> wanted_rows_;
};

}  // namespace nybble::families
