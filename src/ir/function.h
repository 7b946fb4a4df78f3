// The element-wise functions.
#pragma once

#include <cstdint>

namespace nybble {

constexpr float kLargestByte = 255;

enum class Function : uint8_t {
  // Of one operand.
  abs,
  negate,
  sign,
  floor,
  ceil,
  round,
  sqrt,
  exp,
  log,
  sin,
  cos,
  atan,
  tanh,
  erf,
  sigmoid,
  softplus,
  clamp,         // To [alpha, beta].
  leaky_relu,    // alpha * x below 0.
  elu,           // alpha * (exp(x) - 1) below 0.
  hard_sigmoid,  // alpha * x + beta, clamped to [0, 1].
  hard_swish,
  gelu,
  gelu_tanh,
  silu,
  snap,  // To the nearest of the 256 values alpha * (code - beta), for a whole beta. Ties go to even multiples.
  // Of two.
  add,
  subtract,
  multiply,
  divide,     // Integers round towards zero.
  modulo,     // Has the divisor's sign.
  remainder,  // Has the dividend's sign.
  power,
  min,
  max,
  prelu,
  // These five are only of integers. A shift by a negative count, or by the width or more, leaves no bit of the number.
  bit_and,
  bit_or,
  bit_xor,
  shift_left,
  shift_right,  // Keeps the sign.
  equal,
  less,
  less_equal,
  // Of three: a boolean, the value where it holds, the value elsewhere.
  select,
};

constexpr int operand_count(Function function) {
  if (function == Function::select) return 3;
  return function >= Function::add ? 2 : 1;
}

constexpr bool is_bitwise(Function function) {
  return function >= Function::bit_and && function <= Function::shift_right;
}

constexpr bool is_comparison(Function function) {
  return function >= Function::equal && function <= Function::less_equal;
}

// The 256 values unit * (code - zero), for a whole zero. A unit of 0 means that there is no grid.
struct ByteGrid {
  float unit = 0;
  float zero = 0;

  bool operator==(const ByteGrid&) const = default;
};

// How a layer of a quantised model rounds its results. Without an output grid, it has none of these.
struct Requantization {
  ByteGrid sum;       // Of the product and the bias, before a residual is added.
  ByteGrid residual;  // With one, the residual is uint8 codes.
  ByteGrid output;
  bool gives_codes = false;  // As uint8, in place of the floats that they stand for.
};

// operands... -> y, broadcast as in NumPy
struct Elementwise {
  Function function;
  float alpha = 0;
  float beta = 0;

  bool operator==(const Elementwise&) const = default;
};

}  // namespace nybble
