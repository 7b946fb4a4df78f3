#pragma once

#include <optional>
#include <span>
#include <vector>

#include "generate/sampler.h"
#include "runtime/hidden_states.h"
#include "runtime/sequence.h"

namespace nybble::generate {

constexpr int64_t kMostGuesses = 15;

// What a prediction head has read of one text. Its row i is made of the hidden state at `origin + i` and the next
// token.
struct HeadState {
  runtime::HiddenStates hidden;  // The model's.
  std::optional<KvCache> keys;
  int64_t origin = 0;
  int64_t settled = 0;        // The rows whose hidden states were the model's.
  int64_t rows = 0;           // With those whose hidden states were its own.
  std::vector<float> latest;  // Its own, from the last row.
};

// What the predictor keeps of one text. It uses one of the two.
struct DraftState {
  std::optional<runtime::Sequence> sequence;
  HeadState head;
};

// Says cheaply what the model's next logits may be. For one thread at a time.
class Predictor {
 public:
  virtual ~Predictor() = default;

  // The last `guessed` of the tokens are guesses, and the model has read all but one of the others. The logits last
  // until the next call, and are empty if it cannot read this text.
  virtual std::span<float> predict(DraftState& state, std::span<const TokenId> text, int64_t guessed) = 0;
  // How many of a text's tokens it would have to read first.
  virtual int64_t unread(const DraftState& state, int64_t length) const = 0;
  // For a later text that begins alike.
  virtual void remember(const DraftState& /*state*/) {}
};

}  // namespace nybble::generate
