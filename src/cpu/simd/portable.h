// Included by simd.h, which describes these functions. The compiler maps them to SSE2, NEON or scalar code.
#pragma once

#include "cpu/simd/four_lanes.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kRegisters = 16;
using Shiftable = UnsignedShorts;

// Baseline x86-64 has no fused instruction, so this rounds twice, on every machine alike.
NYBBLE_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }

NYBBLE_INLINE Floats sqrt(Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// Adding 2^23 leaves no bits for a fraction; larger numbers have none.
NYBBLE_INLINE Floats round(Floats x) {
  const Words sign = as<Words>(x) & 0x80000000;
  const auto magnitude = as<Floats>(as<Words>(x) ^ sign);
  const Floats rounded = magnitude < 0x1p23f ? (magnitude + 0x1p23f) - 0x1p23f : magnitude;
  return as<Floats>(as<Words>(rounded) | sign);
}

NYBBLE_INLINE Floats floor(Floats x) {
  const Floats nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

// Callers' values are within +-2^22, or else they do not use the result.
NYBBLE_INLINE Ints round_to_ints(Floats x) { return as<Ints>(as<Words>(x + 0x1.8p23f) - as<uint32_t>(0x1.8p23f)); }

NYBBLE_INLINE Words load_widened(const void* address) {
  using Narrow = uint16_t __attribute__((vector_size(kVectorBytes / 2)));
  return __builtin_convertvector(load<Narrow>(address), Words);
}

NYBBLE_INLINE Floats load_half(const void* address) {
  const Words half = load_widened(address);
  const Ints magnitude = as<Ints>(half & 0x7fff);
  const Ints rebased =
      (magnitude << 13) + (magnitude >= 0x7c00 ? Ints{} + ((255 - 31) << 23) : Ints{} + ((127 - 15) << 23));
  const Floats value = magnitude < 0x0400 ? to_floats(magnitude) * 0x1p-24f : as<Floats>(rebased);
  return as<Floats>(as<Words>(value) | (half & 0x8000) << 16);
}

NYBBLE_INLINE Floats load_bfloat(const void* address) { return as<Floats>(load_widened(address) << 16); }

NYBBLE_INLINE void store_half(void* address, Floats x) {
  using Narrow = uint16_t __attribute__((vector_size(kVectorBytes / 2)));
  const Words magnitude = as<Words>(x) & 0x7fffffff;
  // Floats just above 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  const Words subnormal = as<Words>(as<Floats>(magnitude) + 0.5f) - as<uint32_t>(0.5f);
  const Words normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  const Words finite = as<Floats>(magnitude) < 0x1p-14f ? subnormal : normal;
  const Words number = finite > 0x7c00 ? Words{} + 0x7c00 : finite;
  const Words half = magnitude > 0x7f800000 ? Words{} + 0x7e00 : number;
  store(address, __builtin_convertvector(half | (as<Words>(x) >> 16 & 0x8000), Narrow));
}

NYBBLE_INLINE Ints load_int8(const void* address) {
  using Narrow = int8_t __attribute__((vector_size(kLanes)));
  return __builtin_convertvector(load<Narrow>(address), Ints);
}

NYBBLE_INLINE Ints load_uint8(const void* address) { return load_int8(address) & 0xff; }

NYBBLE_INLINE Ints load_int8_pairs(const void* address) {
  using Narrow = int8_t __attribute__((vector_size(kVectorBytes / 2)));
  return as<Ints>(__builtin_convertvector(load<Narrow>(address), Shorts));
}

NYBBLE_INLINE Ints multiply_short_pairs(Ints a, Ints b) {
#ifdef __SSE2__
  return __builtin_ia32_pmaddwd128(as<Shorts>(a), as<Shorts>(b));
#else
  const auto low = [](Ints x) { return as<Ints>(as<Words>(x) << 16) >> 16; };
  return low(a) * low(b) + (a >> 16) * (b >> 16);
#endif
}

NYBBLE_INLINE Ints look_up_bytes(Ints table, Ints bytes) {
  uint8_t entries[kVectorBytes];
  uint8_t values[kVectorBytes];
  store(entries, table);
  store(values, bytes);
  for (uint8_t& value : values) value = entries[value];
  return load<Ints>(values);
}

NYBBLE_INLINE void store_int8(void* address, const Ints (&values)[4]) {
  using Wide = int32_t __attribute__((vector_size(64)));
  using Narrow = int8_t __attribute__((vector_size(16)));
  Wide wide;
  __builtin_memcpy(&wide, values, sizeof wide);
  store(address, __builtin_convertvector(wide, Narrow));
}

NYBBLE_INLINE Ints pack_bytes(Ints a, Ints b, Ints c, Ints d) {
  const auto saturated = [](Ints x) { return x < 0 ? Ints{} : x > 0xff ? Ints{} + 0xff : x; };
  Ints bytes;
  store_int8(&bytes, {saturated(a), saturated(b), saturated(c), saturated(d)});
  return bytes;
}

NYBBLE_INLINE Shorts multiply_byte_pairs(Ints unsigned_bytes, Ints signed_bytes) {
  const auto u = as<UnsignedShorts>(unsigned_bytes);
  const auto s = as<UnsignedShorts>(signed_bytes);
  return as<Shorts>(u & 0xff) * (as<Shorts>(s << 8) >> 8) + as<Shorts>(u >> 8) * (as<Shorts>(s) >> 8);
}

NYBBLE_INLINE Ints add_short_pairs(Shorts x) { return (as<Ints>(as<Words>(x) << 16) >> 16) + (as<Ints>(x) >> 16); }

}  // namespace nybble::cpu::NYBBLE_ISA
