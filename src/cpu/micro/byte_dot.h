// How each instruction set multiplies one step of a byte product, exactly.
#pragma once

#include "cpu/micro/byte_product.h"
#include "cpu/micro/dot.h"

namespace nybble::cpu::NYBBLE_ISA {

struct ByteDot {
#if defined(NYBBLE_NEON)
  // Both operands are signed, so activations are held less 128.
  static constexpr int kDepth = 4;
  static constexpr int kLowestCode = -128;
  NYBBLE_INLINE static Ints load_weights(const std::byte* address) { return load<Ints>(address); }
#ifdef NYBBLE_BYTE_QUAD_DOT
  using Sum = Ints;
  static constexpr double kSpeedOverFloats = 3.6;
  NYBBLE_INLINE static Sum add(Sum sum, Ints weights, Ints x) { return vdotq_s32(sum, raw(weights), raw(x)); }
  NYBBLE_INLINE static Ints total(Sum sum) { return sum; }
#else
  using Sum = WideDot::Sum;
  static constexpr double kSpeedOverFloats = 1.4;
  NYBBLE_INLINE static Sum add(Sum sum, Ints weights, Ints x) { return WideDot::add(sum, weights, x); }
  NYBBLE_INLINE static Ints total(Sum sum) { return WideDot::total(sum); }
#endif

#else
  using Sum = Ints;
  static constexpr int kLowestCode = 0;
  NYBBLE_INLINE static Ints total(Sum sum) { return sum; }
#ifdef NYBBLE_BYTE_QUAD_DOT
  static constexpr int kDepth = 4;
  static constexpr double kSpeedOverFloats = 3.8;
  NYBBLE_INLINE static Ints load_weights(const std::byte* address) { return in_register(load<Ints>(address)); }
  NYBBLE_INLINE static Sum add(Sum sum, Ints weights, Ints x) {
    return in_register(add_byte_quad_products(sum, x, weights));
  }
#else
  // Pairs of byte products would saturate. Multiplying 16-bit numbers keeps the multipliers no busier.
  static constexpr int kDepth = 2;
  static constexpr double kSpeedOverFloats = 1.75;
  NYBBLE_INLINE static Ints load_weights(const std::byte* address) { return load_int8_pairs(address); }
  NYBBLE_INLINE static Sum add(Sum sum, Ints weights, Ints x) {
#if defined(__AVX2__) && !defined(NYBBLE_EMULATED_INTRINSICS)
    // GCC would add into the product's register, and copy that back.
    asm("vpaddd %1, %0, %0" : "+v"(sum) : "v"(multiply_short_pairs(weights, x)));
    return sum;
#else
    return sum + multiply_short_pairs(weights, x);
#endif
  }
#endif
#endif

  static constexpr int kActivationBytes = 4 / kDepth;
  // 16-bit activations have as many bits as the longest run's sum leaves room for.
  static constexpr float kCodeRange = kActivationBytes == 1 ? 255 : 1023;
};

}  // namespace nybble::cpu::NYBBLE_ISA
