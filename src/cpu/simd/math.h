// Elementary functions, to within a few units in the last place unless stated. NaN gives NaN.
#pragma once

#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr float kInf = __builtin_inff();
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375f;
constexpr float kLn2Low = -2.12194440e-4f;

// Coefficients run from the constant term up.
template <class... Higher>
NYBBLE_INLINE Floats polynomial(Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return fma(polynomial(x, higher...), x, splat(constant));
  }
}

// x = exponent * ln 2 + r, with |r| at most half of ln 2. `fraction` is exp(r) - 1, from a polynomial that is within
// 2e-8 of it, relatively.
struct Exponential {
  Ints exponent;
  Floats fraction;
};

NYBBLE_INLINE Exponential split_exponential(Floats x) {
  constexpr float kRounder = 0x1.8p23f;  // A sum with it has no bits left for a fraction.
  const Floats rounded = fma(x, splat(1.44269504f), splat(kRounder));
  const Floats n = rounded - kRounder;
  const auto exponent = as<Ints>(as<Words>(rounded) - as<Words>(splat(kRounder)));
  const Floats r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x));
  return {exponent, r * polynomial(r, 1.0f, 0.49999997f, 0.166665435f, 0.0416672006f, 0.00836653821f, 0.00138825178f)};
}

// 0 for an exponent of -127.
NYBBLE_INLINE Floats power_of_two(Ints exponent) { return as<Floats>((as<Words>(exponent) + 127) << 23); }

// For x <= 0. Results below 2^-126 become 0, which also keeps slow subnormal numbers out of later arithmetic.
NYBBLE_INLINE Floats exp_of_negative(Floats x) {
  const auto [exponent, fraction] = split_exponential(max(splat(-88.0f), x));
  const Floats scale = power_of_two(exponent);
  return fma(fraction, scale, scale);
}

NYBBLE_INLINE Floats exp(Floats x) {
  const auto [exponent, fraction] = split_exponential(clamp(x, splat(-105.0f), splat(89.0f)));
  const Ints half = exponent >> 1;  // Two factors reach the subnormal numbers and infinity.
  return (fraction + 1) * power_of_two(half) * power_of_two(as<Ints>(as<Words>(exponent) - as<Words>(half)));
}

// exp(x) - 1 for x <= 0, accurate near 0.
NYBBLE_INLINE Floats expm1_of_negative(Floats x) {
  const auto [exponent, fraction] = split_exponential(max(splat(-88.0f), x));
  const Floats scale = power_of_two(exponent);
  return fma(fraction, scale, scale - 1);
}

// 2 * atanh(s), which is log((1 + s) / (1 - s)), for |s| up to 1/3.
NYBBLE_INLINE Floats log_of_ratio(Floats s) {
  return s * polynomial(s * s, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9, 2.0f / 11, 2.0f / 13);
}

NYBBLE_INLINE Floats log(Floats x) {
  constexpr uint32_t kHalfRootTwo = 0x3f3504f3;
  const auto is_subnormal = x < 0x1p-126f;
  const Words shifted = as<Words>(is_subnormal ? x * 0x1p24f : x) - kHalfRootTwo;
  const Floats n = to_floats(as<Ints>(shifted) >> 23) - (is_subnormal ? splat(24) : Floats{});
  const auto m = as<Floats>((shifted & 0x007fffff) + kHalfRootTwo);
  const Floats result = fma(n, splat(kLn2High), fma(n, splat(kLn2Low), log_of_ratio((m - 1) / (m + 1))));
  const Floats not_positive = x == 0 ? splat(-kInf) : splat(__builtin_nanf(""));
  return x > 0 ? (x < kInf ? result : x) : not_positive;
}

NYBBLE_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp_of_negative(-abs(x));
  return (x < 0 ? e : splat(1)) / (e + 1);
}

NYBBLE_INLINE Floats tanh(Floats x) {
  const Floats e = expm1_of_negative(abs(x) * -2);
  return with_sign_of(abs(e / (e + 2)), x);
}

// The angle is taken from the nearest of 0, pi / 4 and pi / 2, which leaves a tangent of at most 0.4143 for the series.
NYBBLE_INLINE Floats atan(Floats x) {
  constexpr float kQuarterPi = 0.785398163f;
  const Floats size = abs(x);
  const auto is_large = size > 2.41421356f;
  const auto is_small = size < 0.414213562f;
  const Floats rest = (is_large   ? splat(-1)
                       : is_small ? size
                                  : size - 1) /
                      (is_large   ? size
                       : is_small ? splat(1)
                                  : size + 1);
  const Floats square = rest * rest;
  const Floats series =
      polynomial(square, -1.0f / 3, 1.0f / 5, -1.0f / 7, 1.0f / 9, -1.0f / 11, 1.0f / 13, -1.0f / 15, 1.0f / 17);
  const Floats base = is_large ? splat(2 * kQuarterPi) : is_small ? Floats{} : splat(kQuarterPi);
  return with_sign_of(base + fma(series * square, rest, rest), x);
}

NYBBLE_INLINE Floats softplus(Floats x) {
  const Floats e = exp_of_negative(-abs(x));
  return max(Floats{}, x) + log_of_ratio(e / (e + 2));
}

// For x >= 0, to an absolute error of about 2e-7: Abramowitz and Stegun's formula 7.1.26.
NYBBLE_INLINE Floats erfc_of_positive(Floats x) {
  const Floats t = 1 / fma(x, splat(0.3275911f), splat(1));
  return t * polynomial(t, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f) *
         exp_of_negative(-x * x);
}

NYBBLE_INLINE Floats erf(Floats x) {
  const Floats series =
      x * 1.12837917f *
      polynomial(x * x, 1.0f, -1.0f / 3, 1.0f / 10, -1.0f / 42, 1.0f / 216, -1.0f / 1320, 1.0f / 9360);
  return abs(x) < 0.6f ? series : with_sign_of(1 - erfc_of_positive(abs(x)), x);
}

NYBBLE_INLINE Floats gelu(Floats x) {
  const Floats tail = erfc_of_positive(abs(x) * 0.707106781f) * 0.5f;
  return x * (x < 0 ? tail : 1 - tail);
}

// (1 + tanh(u)) / 2 is sigmoid(2 * u).
NYBBLE_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kGain = 1.59576912f;  // 2 * sqrt(2 / pi)
  return x * sigmoid(x * polynomial(x * x, kGain, kGain * 0.044715f));
}

}  // namespace nybble::cpu::NYBBLE_ISA
