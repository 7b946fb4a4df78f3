// Whether and how a row's scales and offsets can be held in fp16.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>

#include "base/half.h"
#include "quant/weights.h"

namespace nybble {

// A power of two to divide a row's levels by, so that fp16 keeps each group's weights to 11 bits. There is none when
// the groups differ in size by more than fp16's range.
inline std::optional<float> half_levels_factor(std::span<const Levels> row) {
  float largest = 0;
  for (const Levels& levels : row) largest = std::max({largest, std::abs(levels.scale), std::abs(levels.offset)});
  if (largest == 0) return 1.0f;
  if (!std::isfinite(largest)) return std::nullopt;
  const float factor = std::ldexp(1.0f, std::max(std::ilogb(largest) - 14, -126));
  for (const Levels& levels : row) {
    const float size = std::abs(levels.scale != 0 ? levels.scale : levels.offset);
    if (size != 0 && size / factor < kSmallestNormalHalf) return std::nullopt;
  }
  return factor;
}

// Makes the levels ones that fp16 holds, and gives their common factor.
inline float settle_half_levels(std::span<Levels> row) {
  float largest = std::numeric_limits<float>::min();
  for (const Levels& levels : row) largest = std::max({largest, std::abs(levels.scale), std::abs(levels.offset)});
  const float factor = std::ldexp(1.0f, std::max(std::ilogb(largest) - 14, -126));
  const auto settled = [&](float value) { return half_to_float(float_to_half(value / factor)) * factor; };
  for (Levels& levels : row) levels = {settled(levels.scale), settled(levels.offset)};
  return factor;
}

}  // namespace nybble
