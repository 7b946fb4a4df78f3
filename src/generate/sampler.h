#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "nybble/generation.h"

namespace nybble::generate {

// The fields of GenerateOptions, with nothing left open, and those that only a model sets.
struct Sampling {
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;
  int64_t penalty_window = 0;  // How many of the latest tokens are penalised; 0 for all.
  // The filters that follow min-p, named as in transformers.
  double typical_p = 1;
  double epsilon_cutoff = 0;
  double eta_cutoff = 0;
  // These count only the answer's tokens, as in OpenAI's API.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  std::map<TokenId, float> logit_bias = {};

  // Throws, naming the field, if one is out of range.
  void check() const;
};

// Chooses tokens from logits, and but for typical-p in time linear in the vocabulary.
//
// Probabilities are fixed-point integers from our own exponential. Their sums are exact in any order, so no standard
// library or CPU changes which token a seed gives.
class Sampler {
 public:
  Sampler(const Sampling& sampling, uint64_t seed, int64_t vocabulary);

  // For the repetition penalty. The token must be in the vocabulary.
  void remember(TokenId token);
  // The same for a token of the answer, which the other penalties count too.
  void remember_answered(TokenId token);

  void penalize(std::span<float> logits) const;
  // Throws if a logit is NaN, or if the largest is not finite.
  TokenId choose(std::span<const float> logits) { return choose_with(++draws_, logits); }
  // Both, in turn.
  TokenId sample(std::span<float> logits);
  // What `sample` would give after `ahead` more calls. Near logits mostly give the same token from the same draw.
  TokenId foresee(std::span<float> logits, int64_t ahead);

 private:
  struct Candidate {
    uint64_t weight;
    TokenId token;
    float exponent = 0;  // Of 2, which gives the weight.

    bool is_likelier_than(const Candidate& other) const {
      return weight != other.weight ? weight > other.weight : token < other.token;
    }
  };

  float least_of_top_k(std::span<const float> logits);
  void gather_candidates(std::span<const float> logits, float largest);
  Candidate last_of_top_p();
  uint64_t total_weight() const;
  double mean_exponent() const;
  void keep_typical();
  void cut_below(double weight);
  TokenId choose_with(uint64_t draw_number, std::span<const float> logits);
  TokenId draw(uint64_t number) const;

  Sampling sampling_;
  uint64_t seed_;
  uint64_t draws_ = 0;
  int64_t length_ = 0;
  std::vector<int64_t> last_seen_;  // For each token, the text's length just after it; 0 if it has not occurred.
  std::vector<TokenId> seen_;
  std::map<TokenId, int64_t> answered_;  // How often.
  std::vector<float> top_logits_;
  std::vector<Candidate> candidates_;  // In the vocabulary's order.
  std::vector<Candidate> borderline_;
};

}  // namespace nybble::generate
