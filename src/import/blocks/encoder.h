// The parts of a BERT-style model: input_ids [batch, length] to the last hidden state, or a classifier's logits.
#pragma once

#include <optional>

#include "import/blocks/layers.h"

namespace nybble::families {

struct EncoderSizes {
  int64_t width = 0;
  int64_t heads = 0;
  int64_t layers = 0;
  Mlp mlp;
  double epsilon = 1e-12;
  // If there is one, it is also the position of padding, and the other tokens count on from it.
  std::optional<int64_t> padding_token = {};
};

// Reads BERT's keys.
EncoderSizes read_bert_sizes(const Net& net);

class Encoder {
 public:
  // A folder may keep the modules under `prefix`.
  Encoder(Net& net, const char* prefix, const EncoderSizes& sizes);

  // The norm of the sum of the tokens', their types' and their positions' embeddings.
  Term embed(bool has_token_types);
  std::vector<Module> layers(const char* path);

  // From the layer's input to the heads' results, side by side. A `bias` is [heads, length, length].
  Term attend(const Module& layer, const char* module, const QkvNames& names, const Term& x,
              const std::optional<Term>& bias = {});

  void finish(const Term& x, const Classifier& of_texts);

 private:
  // Nothing unless the import asks for it. `is_exported` says that an ONNX export would require it.
  std::optional<Term> optional_input(const char* name, bool is_exported);
  Term table_rows(const Module& table, const Term& indices) const;
  Term positions_of(const Term& tokens) const;
  Term attend_with_bias(const std::array<Term, 3>& qkv, float scale, const Term& bias) const;
  Term classify(const Classifier& classifier, Term x) const;

  Net& net_;
  EncoderSizes sizes_;
  int64_t head_size_;
  Dim batch_;
  int64_t longest_ = 0;  // Of the texts that have a position for each token.
  Dim length_;
  std::optional<Term> mask_;
  std::string layers_name_;
};

}  // namespace nybble::families
