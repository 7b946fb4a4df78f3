#include "generate/logprobs.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace nybble::generate {

double log_total(std::span<const float> logits) {
  // A million tokens that lie this far below the likeliest add less to the sum than a float can show.
  constexpr float kNegligible = -32;
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) {
    if (logit - largest > kNegligible) sum += std::exp(logit - largest);
  }
  return largest + std::log(sum);
}

Logprobs logprobs_of(std::span<const float> logits, TokenId chosen, int64_t likeliest) {
  Logprobs result = {{chosen, logits[chosen]}};
  std::vector<Logprobs::Entry>& top = result.likeliest;
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    const float logit = logits[token];
    if (std::ssize(top) == likeliest && (top.empty() || logit <= top.back().logprob)) continue;
    top.insert(std::ranges::upper_bound(top, logit, std::greater(), &Logprobs::Entry::logprob), {token, logit});
    if (std::ssize(top) > likeliest) top.pop_back();
  }
  const double total = log_total(logits);
  result.chosen.logprob = static_cast<float>(result.chosen.logprob - total);
  for (Logprobs::Entry& entry : top) entry.logprob = static_cast<float>(entry.logprob - total);
  return result;
}

}  // namespace nybble::generate
