#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "nybble/generation.h"

namespace nybble::llm {

// The fields of GenerateOptions, with nothing left open.
struct Sampling {
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;

  // Throws, naming the field, if one is out of range.
  void check() const;
};

// Chooses tokens from logits, in time linear in the vocabulary and without allocating.
//
// Probabilities are fixed-point integers from our own exponential. Their sums are exact in any order, so no standard
// library or CPU changes which token a seed gives.
class Sampler {
 public:
  Sampler(const Sampling& sampling, uint64_t seed, int64_t vocabulary);

  // For the repetition penalty. The token must be in the vocabulary.
  void remember(TokenId token);

  // Applies the penalty to `logits` in place. Throws if one is NaN, or if the largest is not finite.
  TokenId sample(std::span<float> logits);

 private:
  struct Candidate {
    uint64_t weight;
    TokenId token;

    bool is_likelier_than(const Candidate& other) const {
      return weight != other.weight ? weight > other.weight : token < other.token;
    }
  };

  void penalize(std::span<float> logits) const;
  float least_of_top_k(std::span<const float> logits);
  void gather_candidates(std::span<const float> logits, float largest);
  Candidate last_of_top_p();
  TokenId draw();

  Sampling sampling_;
  uint64_t random_state_;
  std::vector<bool> is_seen_;
  std::vector<TokenId> seen_;
  std::vector<float> top_logits_;
  std::vector<Candidate> candidates_;  // In the vocabulary's order.
  std::vector<Candidate> borderline_;
};

}  // namespace nybble::llm
