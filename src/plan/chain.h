// A ConvChain's step. It reads Conv::kInputCount inputs for each of its layers in turn, of which x is absent but for
// the first, and writes what the last writes. The values between the layers have no memory in the plan.
#pragma once

#include <optional>
#include <span>

#include "plan/plan.h"

namespace nybble {

constexpr size_t kLongestChain = 3;

// It has no method yet. Nothing unless the steps are layers of one backend that can be a chain. It is for the caller to
// see that nothing else reads the values between them.
std::optional<Step> chain_of(std::span<const Step> layers);

}  // namespace nybble
