#pragma once

#include <span>

#include "nybble/generation.h"

namespace nybble::generate {

constexpr int64_t kMostLogprobs = 20;

// Of tokens that are equally likely, the lower comes first. The same logits give the same bits.
Logprobs logprobs_of(std::span<const float> logits, TokenId chosen, int64_t likeliest);

// The logarithm of the sum of their exponentials.
double log_total(std::span<const float> logits);

}  // namespace nybble::generate
