#include "quant/balance.h"

#include <algorithm>
#include <cmath>

#include "quant/quantize.h"

namespace nybble {

Balancer::Balancer(const WeightFormat& format)
    : format_(format),
      errors_(format.shape.depth()),
      scales_(format.shape.depth()),
      channel_errors_(format.shape.channels) {}

int64_t Balancer::nearest_to_turning(int64_t channel, float direction, std::span<const uint8_t> codes) const {
  const int highest_code = (1 << format_.code.bits) - 1;
  int64_t nearest = kNone;
  float most_steps = 0;
  for (int64_t index = channel; index < std::ssize(codes); index += format_.shape.channels) {
    const float scale = scales_[index];
    const bool can_move = scale != 0 && codes[index] != (scale * direction > 0 ? highest_code : 0);
    const float steps = can_move ? errors_[index] * direction / std::abs(scale) : 0;
    nearest = steps > most_steps ? index : nearest;
    most_steps = std::max(most_steps, steps);
  }
  return nearest;
}

bool Balancer::turn(int64_t index, float& sum, std::span<uint8_t> codes) {
  if (index == kNone || std::abs(sum) <= std::abs(scales_[index]) / 2) return false;
  const float change = std::copysign(scales_[index], sum);
  codes[index] += change == scales_[index] ? 1 : -1;
  errors_[index] -= change;
  sum -= change;
  return true;
}

void Balancer::balance(std::span<const float> weights, std::span<const Levels> levels, std::span<uint8_t> codes) {
  const int64_t channels = format_.shape.channels;
  const int zero = format_.code.zero();
  for_each_group(format_, [&](int64_t group, int64_t first, int64_t count) {
    const Levels level = levels[group];
    for (int64_t index = first; index < first + count; ++index) {
      scales_[index] = level.scale;
      errors_[index] = weights[index] - level.offset - level.scale * static_cast<float>(codes[index] - zero);
    }
  });

  float row_error = 0;
  for (int64_t channel = 0; channel < channels; ++channel) {
    float& sum = channel_errors_[channel] = 0;
    for (int64_t index = channel; index < std::ssize(codes); index += channels) sum += errors_[index];
    const float direction = std::copysign(1.0f, sum);
    bool goes_on = format_.shape.taps > 1;
    while (goes_on && sum * direction > 0) goes_on = turn(nearest_to_turning(channel, direction, codes), sum, codes);
    row_error += sum;
  }

  // The channels that are nearest to turning as a whole give one weight each.
  const float direction = std::copysign(1.0f, row_error);
  candidates_.clear();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const float error = channel_errors_[channel] * direction;
    const int64_t index = error > 0 ? nearest_to_turning(channel, direction, codes) : kNone;
    if (index != kNone) candidates_.emplace_back(error / std::abs(scales_[index]), index);
  }
  std::ranges::make_heap(candidates_);
  while (!candidates_.empty() && row_error * direction > 0 && turn(candidates_.front().second, row_error, codes)) {
    std::ranges::pop_heap(candidates_);
    candidates_.pop_back();
  }
}

}  // namespace nybble
