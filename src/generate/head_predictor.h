#pragma once

#include <memory>
#include <vector>

#include "generate/predictor.h"
#include "runtime/runner.h"

namespace nybble::generate {

// Runs a model's own prediction head.
class HeadPredictor : public Predictor {
 public:
  explicit HeadPredictor(std::shared_ptr<const runtime::Model> model);

  std::span<float> predict(DraftState& state, std::span<const TokenId> text, int64_t guessed) override;
  int64_t unread(const DraftState& state, int64_t length) const override;

 private:
  void catch_up(HeadState& head, std::span<const TokenId> known);
  // Appends a row for each token.
  void read(HeadState& head, std::span<const TokenId> tokens, std::span<const float> hidden);

  std::shared_ptr<const runtime::Model> model_;
  runtime::Runner runner_;
  std::vector<float> logits_;
  std::vector<float> hidden_;
};

}  // namespace nybble::generate
