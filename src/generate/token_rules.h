#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "nybble/generation.h"

namespace nybble::generate {

// A text while it is generated.
struct TextSoFar {
  std::span<const TokenId> tokens;  // The prompt's too.
  int64_t prompt_length = 0;
  std::optional<int64_t> last_length;  // That at which max_tokens or the model's own limit ends it.
  std::span<const TokenId> end_tokens;
};

// What a model's files forbid, favour or force as the next token. A token past the logits is never chosen anyway, so a
// rule about one does nothing.
struct TokenRules {
  // Added to the logit of a sequence's last token wherever the text ends with the others.
  std::map<std::vector<TokenId>, float> biases;
  std::vector<std::vector<TokenId>> banned_sequences;
  int64_t unrepeated_ngram = 0;  // No run of this many tokens occurs twice.
  // End tokens are banned before this length. The first outranks the second, which counts the prompt.
  std::optional<int64_t> least_new_tokens;
  int64_t least_length = 0;
  std::vector<TokenId> forced_second;  // After a prompt of one token.
  std::vector<TokenId> forced_last;
  // From this many new tokens on, the end tokens' logits grow by the factor with each.
  int64_t end_boost_start = 0;
  double end_boost = 1;
  std::vector<TokenId> suppressed;
  std::vector<TokenId> suppressed_first;

  // transformers applies the repetition penalty between these two. The second throws if it leaves no token.
  void add_biases(const TextSoFar& text, std::span<float> logits) const;
  void constrain(const TextSoFar& text, std::span<float> logits) const;
};

}  // namespace nybble::generate
