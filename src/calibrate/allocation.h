#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nybble::calibration {

struct Offer {
  int64_t bytes = 0;
  double loss = 0;
};

// Takes one of each list's offers, so that their bytes fit the budget and their losses add up to little. The smallest
// ones must fit.
std::vector<size_t> allocate(std::span<const std::vector<Offer>> lists, int64_t budget);

}  // namespace nybble::calibration
