// The two 16-bit float formats, as bit patterns. Narrowing rounds to nearest, ties to even.
#pragma once

#include <bit>
#include <cstdint>

namespace nybble {

constexpr float kLargestHalf = 65504;
constexpr float kSmallestNormalHalf = 0x1p-14f;

constexpr float half_to_float(uint16_t half) {
  const uint32_t sign = static_cast<uint32_t>(half & 0x8000) << 16;
  const uint32_t magnitude = half & 0x7fff;
  if (magnitude >= 0x7c00) return std::bit_cast<float>(sign | 0x7f800000 | magnitude << 13);
  if (magnitude >= 0x0400) return std::bit_cast<float>(sign | ((magnitude << 13) + ((127 - 15) << 23)));
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f));
}

constexpr uint32_t shift_right_to_even(uint32_t bits, int places) {
  return (bits + (1U << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

constexpr uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  const auto absolute = std::bit_cast<float>(magnitude);
  if (magnitude > 0x7f800000) return static_cast<uint16_t>(sign | 0x7e00);
  if (absolute >= 65520.0f) return static_cast<uint16_t>(sign | 0x7c00);
  if (absolute < kSmallestNormalHalf) {
    // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so this addition does the rounding.
    return static_cast<uint16_t>(sign | (std::bit_cast<uint32_t>(absolute + 0.5f) - std::bit_cast<uint32_t>(0.5f)));
  }
  return static_cast<uint16_t>(sign | shift_right_to_even(magnitude - ((127 - 15) << 23), 13));
}

constexpr float bfloat_to_float(uint16_t bfloat) { return std::bit_cast<float>(static_cast<uint32_t>(bfloat) << 16); }

constexpr uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return static_cast<uint16_t>(bits >> 16 | 0x0040);
  return static_cast<uint16_t>(shift_right_to_even(bits, 16));
}

}  // namespace nybble
