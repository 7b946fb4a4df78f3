#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "generate/prefix_tree.h"
#include "generate/sampler.h"

namespace nybble::generate {

// Runs a smaller model that guesses for a larger one. For one thread at a time.
class DraftModel {
 public:
  struct Prediction {
    TokenId token;
    float probability;
  };

  DraftModel(std::shared_ptr<const runtime::Model> model, int64_t target_vocabulary);

  // What `sampler` would choose after `text` and `ahead` more draws, if it had this model's logits. `sequence` is
  // brought to that text. Nothing if this model cannot read it.
  std::optional<Prediction> predict(std::optional<runtime::Sequence>& sequence, std::span<const TokenId> text,
                                    Sampler& sampler, int64_t ahead);
  // For a later text that begins alike.
  void remember(const runtime::Sequence& sequence) { tree_.remember(sequence, sequence.cached(), 0); }

 private:
  std::shared_ptr<const runtime::Model> model_;
  runtime::Decoder decoder_;
  PrefixTree tree_;
  // Models of one family fill their vocabularies up to different sizes.
  int64_t vocabulary_;
  int64_t target_vocabulary_;
  std::vector<float> logits_;
};

}  // namespace nybble::generate
