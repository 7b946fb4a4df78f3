#pragma once

#include <memory>
#include <vector>

#include "generate/predictor.h"
#include "generate/prefix_tree.h"
#include "runtime/decoder.h"

namespace nybble::generate {

// Runs a smaller model that guesses for a larger one.
class DraftModel : public Predictor {
 public:
  DraftModel(std::shared_ptr<const runtime::Model> model, int64_t target_vocabulary);

  std::span<float> predict(DraftState& state, std::span<const TokenId> text, int64_t guessed) override;
  int64_t unread(const DraftState& state, int64_t length) const override;
  void remember(const DraftState& state) override;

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
