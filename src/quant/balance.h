// Rounding each weight to its nearest code is best only if a layer's inputs are uncorrelated. In an image, neighbouring
// pixels are much alike, and activations have a mean. So an output's error is mostly the sum of the rounding errors
// over each input channel's taps, and over the whole row. Rounding a few weights the other way brings those sums within
// half a step, with no data. The idea is SQuant's (Guo and others, 2022).
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "quant/weights.h"

namespace nybble {

// Holds one thread's buffers.
class Balancer {
 public:
  explicit Balancer(const WeightFormat& format);

  // Changes one row's nearest codes. Each stays within a step of its weight.
  void balance(std::span<const float> weights, std::span<const Levels> levels, std::span<uint8_t> codes);

 private:
  static constexpr int64_t kNone = -1;

  // The channel's weight that would lose least by moving up (1) or down (-1).
  int64_t nearest_to_turning(int64_t channel, float direction, std::span<const uint8_t> codes) const;
  // Turns it if that brings `sum` closer to 0, and then corrects `sum`.
  bool turn(int64_t index, float& sum, std::span<uint8_t> codes);

  const WeightFormat& format_;
  std::vector<float> errors_;  // Each weight less what its code stands for.
  std::vector<float> scales_;
  std::vector<float> channel_errors_;
  std::vector<std::pair<float, int64_t>> candidates_;
};

}  // namespace nybble
