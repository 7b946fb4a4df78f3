// Vectors for the instruction set that this translation unit is compiled for, in the namespace NYBBLE_ISA.
//
// Code that includes this runs only on CPUs that have the instruction set. It must therefore define nothing outside
// that namespace, and call no inline function from outside it: the linker could keep its copy for everyone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#define NYBBLE_INLINE [[gnu::always_inline]] inline
#ifndef NYBBLE_UNROLL
#define NYBBLE_UNROLL _Pragma("GCC unroll 36")
#endif

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kVectorBytes = NYBBLE_VECTOR_BYTES;
constexpr int kLanes = kVectorBytes / 4;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));
using Shorts = int16_t __attribute__((vector_size(kVectorBytes)));
using Bytes = uint8_t __attribute__((vector_size(kVectorBytes)));
using UnsignedShorts = uint16_t __attribute__((vector_size(kVectorBytes)));

template <class To, class From>
NYBBLE_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class Vector = Floats>
NYBBLE_INLINE Vector load(const void* address) {
  Vector vector;
  __builtin_memcpy(&vector, address, sizeof vector);
  return vector;
}

template <class Vector>
NYBBLE_INLINE void store(void* address, Vector vector) {
  __builtin_memcpy(address, &vector, sizeof vector);
}

NYBBLE_INLINE Floats splat(float value) { return value - Floats{}; }
NYBBLE_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }

template <class Number>
NYBBLE_INLINE Number smaller(Number a, Number b) {
  return a < b ? a : b;
}

}  // namespace nybble::cpu::NYBBLE_ISA

// Each of these gives the same functions:
//   fma, sqrt, floor, round (to even), round_to_ints
//   max(a, b), min(a, b)        b if either is NaN
//   load_first, store_first     the first `count` lanes, 0 to kLanes; the others read as 0 and are not touched
//   load_half, load_bfloat      kLanes 16-bit floats
//   store_half                  rounds to even; what is too large becomes infinite
//   gather_words                table[index] for each lane
//   load_int8, load_uint8       kLanes bytes
//   load_int8_pairs             twice as many, as 16-bit numbers
//   multiply_short_pairs        the sum of the products of each lane's two 16-bit numbers
//   pack_bytes                  four vectors to one of unsigned bytes, in order and saturated
//   look_up_bytes               bytes below 16, in 16 that load_byte_table has read
//   store_int8                  16 values that are within int8's range
//   Shiftable                   the vector with the narrowest lanes that can be shifted
//   the integer dot products    see micro/dot.h
#if NYBBLE_VECTOR_BYTES == 64
#include "cpu/simd/avx512.h"
#elif NYBBLE_VECTOR_BYTES == 32
#include "cpu/simd/avx2.h"
#elif defined(NYBBLE_NEON)
#include "cpu/simd/neon.h"
#else
#include "cpu/simd/portable.h"
#endif

namespace nybble::cpu::NYBBLE_ISA {

NYBBLE_INLINE Floats abs(Floats x) { return as<Floats>(as<Ints>(x) & 0x7fffffff); }
NYBBLE_INLINE Floats with_sign_of(Floats magnitude, Floats sign) {
  return as<Floats>(as<Words>(magnitude) | (as<Words>(sign) & 0x80000000));
}
// NaN stays NaN.
NYBBLE_INLINE Floats clamp(Floats x, Floats low, Floats high) { return min(high, max(low, x)); }
NYBBLE_INLINE Ints is_nan(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
NYBBLE_INLINE Floats max_or_nan(Floats a, Floats b) { return is_nan(a) ? a : max(a, b); }
NYBBLE_INLINE Floats min_or_nan(Floats a, Floats b) { return is_nan(a) ? a : min(a, b); }

template <int... Lane>
NYBBLE_INLINE Ints lane_numbers(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Ints{Lane...};
}

// The first `count` lanes of `x`, and `fill` in the others.
NYBBLE_INLINE Floats keep_first(Floats x, int count, float fill) {
  return lane_numbers(std::make_integer_sequence<int, kLanes>()) < count ? x : splat(fill);
}

template <int Distance, class Vector, int... Lane>
NYBBLE_INLINE Vector swap_lanes(Vector x, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (Lane ^ Distance)...);
}

// Combines all lanes in a fixed order, and leaves the result in each.
template <int Distance = kLanes / 2, class Vector, class Combine>
NYBBLE_INLINE Vector across_lanes(Vector x, Combine combine) {
  x = combine(x, swap_lanes<Distance>(x, std::make_integer_sequence<int, kLanes>()));
  if constexpr (Distance > 1) return across_lanes<Distance / 2>(x, combine);
  return x;
}

// Lanes whose number has the bit `Bit` come from b, and the others from a. Each is taken from its number ^ `Flip`.
template <int Bit, int Flip, class Vector, int... Lane>
NYBBLE_INLINE Vector mix_lanes(Vector a, Vector b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, ((Lane ^ Flip) + ((Lane & Bit) != 0 ? kLanes : 0))...);
}

// Lane i of the result combines all lanes of vector(i).
template <int Count = kLanes, int First = 0, class Give, class Combine>
NYBBLE_INLINE auto across_lanes_of_each(const Give& vector, Combine combine) {
  if constexpr (Count == 1) {
    return vector(First);
  } else {
    constexpr int kHalf = Count / 2;
    constexpr auto kEveryLane = std::make_integer_sequence<int, kLanes>();
    const auto a = across_lanes_of_each<kHalf, First>(vector, combine);
    const auto b = across_lanes_of_each<kHalf, First + kHalf>(vector, combine);
    return combine(mix_lanes<kHalf, 0>(a, b, kEveryLane), mix_lanes<kHalf, kHalf>(a, b, kEveryLane));
  }
}

template <class Vector>
NYBBLE_INLINE auto sum_lanes(Vector x) {
  return across_lanes(x, [](Vector a, Vector b) { return a + b; })[0];
}

// A run of floats is whole vectors and then a part of one. Code written against these two serves both, so a tail gets
// the same arithmetic as the rest.
struct WholeVector {
  NYBBLE_INLINE static Floats read(const float* address) { return load(address); }
  NYBBLE_INLINE static void write(float* address, Floats x) { store(address, x); }
  NYBBLE_INLINE static Floats keep(Floats x, float /*fill*/) { return x; }
};

struct PartVector {
  int count;
  NYBBLE_INLINE Floats read(const float* address) const { return load_first(address, count); }
  NYBBLE_INLINE void write(float* address, Floats x) const { store_first(address, x, count); }
  NYBBLE_INLINE Floats keep(Floats x, float fill) const { return keep_first(x, count, fill); }
};

// Calls visit(index, WholeVector or PartVector) along `count` floats.
template <class Visit>
[[gnu::always_inline, gnu::flatten]] inline void for_each_vector(int64_t count, Visit visit) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) visit(index, WholeVector{});
  if (index < count) visit(index, PartVector{static_cast<int>(count - index)});
}

}  // namespace nybble::cpu::NYBBLE_ISA
