// The parts of a BERT-style model: input_ids [batch, length] to the last hidden state, or a classifier's logits.
#pragma once

#include <optional>

#include "import/blocks/layers.h"
#include "import/blocks/text_batch.h"

namespace nybble::families {

// As defaults, these are BERT's.
struct EncoderSizes {
  int64_t width = 768;
  int64_t heads = 12;
  int64_t layers = 12;
  Mlp mlp = {3072};
  double epsilon = 1e-12;
  // If there is one, it is also the position of padding, and the other tokens count on from it.
  std::optional<int64_t> padding_token = {};
  bool has_position_table = true;
  bool has_qkv_bias = true;
  bool has_norm_bias = true;
  const char* word_table = "embeddings.word_embeddings";
  const char* embedding_norm = "embeddings.LayerNorm";
};

// Reads BERT's keys.
EncoderSizes read_bert_sizes(const Net& net, const EncoderSizes& usual = {});

class Encoder {
 public:
  // A folder may keep the modules under `prefix`.
  Encoder(Net& net, const char* prefix, const EncoderSizes& sizes);

  // The norm of the sum of the tokens', their types' and their positions' embeddings.
  Term embed(bool has_token_types);
  std::vector<Module> layers(const char* path);

  const TextBatch& batch() const { return batch_; }
  int64_t head_size() const { return head_size_; }
  Rotation rotation(const Rope& rope) const;

  // From the layer's input to the heads' results, side by side. A token sees `reach` others on each side.
  Term attend(const Module& layer, const char* module, const QkvNames& names, const Term& x,
              const Rotation& rotation = {}, int64_t reach = Attention::kAll) const;
  // The same in two halves, with a bias on the scaled scores that broadcasts to [batch, heads, length, length].
  std::array<Term, 3> project(const Module& attention, const QkvNames& names, const Term& x) const;
  Term mix_with_bias(const Module& layer, const std::array<Term, 3>& qkv, float scale, const Term& bias) const;
  // [batch, length, width] to [batch, heads, length, head size]
  Term by_head(const Term& x) const { return split_heads(x, head_size_).transpose({0, 2, 1, 3}); }

  // The tokens that count after this layer's attention: after the last one's, a classifier of texts reads only the
  // first.
  Term needed_of(const Module& layer, const Term& tokens) const;
  void finish(const Term& x, const Classifier& of_texts);
  // For a head of the family's own design, whose outputs have been added.
  void refuse_unused() const;

 private:
  Term table_rows(const Module& table, const Term& indices) const;
  Term positions_of(const Term& tokens) const;
  Term classify(const Classifier& classifier, Term x) const;

  Net& net_;
  EncoderSizes sizes_;
  int64_t head_size_;
  int64_t longest_;  // Of the texts that have a position for each token.
  TextBatch batch_;
  std::string layers_name_;
  std::string last_layer_name_;
};

// What follows attention in a layer of BERT, under its names: from the layer's input and the heads' results.
Term finish_bert_layer(const Module& layer, const Term& x, const Term& mixed, const EncoderSizes& sizes);

}  // namespace nybble::families
