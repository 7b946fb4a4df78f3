#pragma once

#include <span>
#include <vector>

#include "generate/generation_config.h"
#include "runtime/decoder.h"

namespace nybble::generate {

// Follows the likeliest few texts at once, by transformers' rules. Beams share the cache of what they have in common.
class BeamSearch {
 public:
  // Given a beam's text with its prompt, it may lower the log-probabilities of what follows.
  using Rules = FunctionRef<void(std::span<const TokenId> text, std::span<float> scores)>;

  struct Answer {
    std::vector<TokenId> tokens;  // With the end token, if it has one.
    float score = 0;
  };

  // `prompt` has read nothing.
  BeamSearch(const BeamSettings& settings, runtime::Sequence prompt, int64_t most_tokens,
             std::vector<TokenId> end_tokens);

  int64_t beams() const { return std::ssize(beams_); }
  // `logits` has a row for each beam. Once they have been made, it goes to `choose`.
  void add_advances(std::span<float> logits, std::vector<runtime::Advance>& advances);
  // Gives the answer when the search is over, and until then null.
  const Answer* choose(std::span<float> logits, Rules rules);

 private:
  struct Beam {
    runtime::Sequence sequence;
    TokenId next;
    float score = 0;
  };

  struct Candidate {
    float score;
    size_t beam;
    TokenId token;
  };

  std::vector<Candidate> best_candidates(std::span<float> logits, Rules rules) const;
  float normalized(float score, int64_t length) const;
  void finish(const Candidate& candidate);
  bool may_improve(float best_open_score) const;

  BeamSettings settings_;
  int64_t prompt_length_;
  int64_t most_tokens_;
  std::vector<TokenId> end_tokens_;
  int64_t length_ = 0;
  std::vector<Beam> beams_;
  std::vector<Answer> finished_;  // The best first.
};

}  // namespace nybble::generate
