#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "generate/predictor.h"
#include "generate/step_costs.h"

namespace nybble::generate {

// What the requests of one step share while they guess.
struct Guessing {
  StepCosts& costs;
  Predictor* model;  // Optional.
  Outlook outlook;
  double rate;  // The tokens for each unit of cost that a guess must beat.
  bool is_timed;
  bool rereads_after_miss;  // As a recurrent model must.

  bool pays(double chance, double cost) const { return chance > cost * rate; }
};

// Guesses how one text goes on: as it did after the same tokens before, or as a predictor says. It learns how often
// each kind of guess is right, also from the first one that it did not risk, which costs nothing.
class Drafter {
 public:
  Drafter();

  // As many as pay, up to `most`.
  std::span<const TokenId> guess(std::span<const TokenId> text, Sampler& sampler, int64_t most, Guessing& guessing);
  // For each token that really followed, in order.
  void learn(TokenId token);

  DraftState& state() { return state_; }

 private:
  class HitRate {
   public:
    HitRate(double usual = 0) : chance_(usual) {}  // NOLINT(google-explicit-constructor)
    double chance() const { return chance_; }
    void note(bool is_hit);

   private:
    double chance_;
    int count_ = 0;
  };

  // Copies, by how many tokens match before them, and then the draft model's, by their probability.
  static constexpr size_t kCopyKinds = 7;
  static constexpr size_t kModelKinds = 5;

  struct Guess {
    TokenId token;
    size_t kind;
  };

  std::optional<Guess> copy_from_text() const;
  std::optional<Guess> ask_model(Sampler& sampler, Guessing& guessing);
  double cost_of_asking(const Guessing& guessing) const;
  bool ends_rest();

  std::array<HitRate, kCopyKinds + kModelKinds> rates_;
  std::vector<TokenId> text_;  // With the guesses.
  std::vector<Guess> guesses_;
  size_t checked_ = 0;

  DraftState state_;
  HitRate model_rate_;
  // A model that does not pay is asked again after rests that grow while it is wrong. Those guesses are not risked.
  static constexpr int64_t kShortestRest = 4;
  int64_t rested_ = 0;
  int64_t rest_ = kShortestRest;
};

}  // namespace nybble::generate
