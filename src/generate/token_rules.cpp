#include "generate/token_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace nybble::generate {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

void set_logits(std::span<const TokenId> tokens, float value, std::span<float> logits) {
  for (const TokenId token : tokens) {
    if (token < std::ssize(logits)) logits[token] = value;
  }
}

void force_one_of(std::span<const TokenId> tokens, std::span<float> logits) {
  if (tokens.empty()) return;
  std::ranges::fill(logits, kBanned);
  set_logits(tokens, 0, logits);
}

// Whether the last of `sequence` would complete it.
bool is_one_short_of(std::span<const TokenId> text, std::span<const TokenId> sequence) {
  const std::span<const TokenId> start = sequence.first(sequence.size() - 1);
  return start.size() <= text.size() && std::ranges::equal(text.last(start.size()), start);
}

void ban_repeats(std::span<const TokenId> text, int64_t size, std::span<float> logits) {
  for (int64_t first = 0; size <= std::ssize(text) - first; ++first) {
    const std::span<const TokenId> ngram = text.subspan(first, size);
    if (is_one_short_of(text, ngram)) set_logits(ngram.last(1), kBanned, logits);
  }
}

void boost_ends(std::span<const TokenId> end_tokens, double factor, std::span<float> logits) {
  for (const TokenId token : end_tokens) {
    if (token >= std::ssize(logits) || !std::isfinite(logits[token])) continue;
    const double boosted = logits[token] + std::abs(logits[token]) * (factor - 1);
    logits[token] = static_cast<float>(std::min<double>(boosted, std::numeric_limits<float>::max()));
  }
}

}  // namespace

void TokenRules::add_biases(const TextSoFar& text, std::span<float> logits) const {
  for (const auto& [sequence, bias] : biases) {
    if (sequence.back() < std::ssize(logits) && is_one_short_of(text.tokens, sequence)) logits[sequence.back()] += bias;
  }
}

void TokenRules::constrain(const TextSoFar& text, std::span<float> logits) const {
  const auto is_banned = [](float logit) { return logit == kBanned; };
  if (std::ranges::all_of(logits, is_banned)) return;  // No fault of these rules: the sampler reports it.
  const int64_t length = std::ssize(text.tokens);
  const int64_t new_tokens = length - text.prompt_length;

  if (unrepeated_ngram > 0) ban_repeats(text.tokens, unrepeated_ngram, logits);
  for (const std::span<const TokenId> sequence : banned_sequences) {
    const bool is_an_end = sequence.size() == 1 && std::ranges::count(text.end_tokens, sequence.front()) != 0;
    if (!is_an_end && is_one_short_of(text.tokens, sequence)) set_logits(sequence.last(1), kBanned, logits);
  }
  if (least_new_tokens ? new_tokens < *least_new_tokens : length < least_length)
    set_logits(text.end_tokens, kBanned, logits);
  if (length == 1) force_one_of(forced_second, logits);
  if (length + 1 == text.last_length) force_one_of(forced_last, logits);
  if (end_boost != 1 && new_tokens > end_boost_start)
    boost_ends(text.end_tokens, std::pow(end_boost, static_cast<double>(new_tokens - end_boost_start)), logits);
  set_logits(suppressed, kBanned, logits);
  const int64_t first_free = text.prompt_length == 1 && !forced_second.empty() ? 1 : 0;
  if (new_tokens == first_free) set_logits(suppressed_first, kBanned, logits);

  if (std::ranges::all_of(logits, is_banned)) {
    fail("its generation settings forbid every token after {} new ones. Correct its generation_config.json.",
         new_tokens);
  }
}

}  // namespace nybble::generate
