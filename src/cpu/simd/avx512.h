// Included by simd.h, which describes these functions.
#pragma once

#ifndef NYBBLE_EMULATED_INTRINSICS
#include <immintrin.h>
#endif

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kRegisters = 32;
using Shiftable = UnsignedShorts;

NYBBLE_INLINE __m512i raw(Ints x) { return as<__m512i>(x); }
NYBBLE_INLINE __mmask16 first_lanes(int count) { return static_cast<__mmask16>((1U << count) - 1); }

NYBBLE_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
NYBBLE_INLINE Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
NYBBLE_INLINE Floats floor(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
NYBBLE_INLINE Floats round(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
NYBBLE_INLINE Ints round_to_ints(Floats x) { return as<Ints>(_mm512_cvtps_epi32(x)); }
NYBBLE_INLINE Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
NYBBLE_INLINE Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }

NYBBLE_INLINE Floats load_first(const float* address, int count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), address);
}
NYBBLE_INLINE void store_first(float* address, Floats x, int count) {
  _mm512_mask_storeu_ps(address, first_lanes(count), x);
}

NYBBLE_INLINE Floats load_half(const void* address) { return _mm512_cvtph_ps(load<__m256i>(address)); }

NYBBLE_INLINE Floats load_bfloat(const void* address) {
  return as<Floats>(as<Words>(_mm512_cvtepu16_epi32(load<__m256i>(address))) << 16);
}

NYBBLE_INLINE void store_half(void* address, Floats x) {
  store(address, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

NYBBLE_INLINE Ints load_int8(const void* address) { return as<Ints>(_mm512_cvtepi8_epi32(load<__m128i>(address))); }

NYBBLE_INLINE Words gather_words(const uint32_t* table, Words indices) {
#ifdef NYBBLE_EMULATED_INTRINSICS
  for (int lane = 0; lane < kLanes; ++lane) indices[lane] = table[indices[lane]];
  return indices;
#else
  asm("" : "+x"(indices));  // Bochs, which runs the tests of this code, refuses indices in the upper 16 registers.
  return as<Words>(_mm512_mask_i32gather_epi32(__m512i{}, 0xffff, as<__m512i>(indices), table, 4));
#endif
}

NYBBLE_INLINE Ints load_uint8(const void* address) { return as<Ints>(_mm512_cvtepu8_epi32(load<__m128i>(address))); }

NYBBLE_INLINE Ints pack_bytes(Ints a, Ints b, Ints c, Ints d) {
  const auto mixed =
      as<Ints>(_mm512_packus_epi16(_mm512_packs_epi32(raw(a), raw(b)), _mm512_packs_epi32(raw(c), raw(d))));
  return __builtin_shufflevector(mixed, mixed, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
}

NYBBLE_INLINE Ints load_int8_pairs(const void* address) {
  return as<Ints>(_mm512_cvtepi8_epi16(load<__m256i>(address)));
}
NYBBLE_INLINE Ints multiply_short_pairs(Ints a, Ints b) { return as<Ints>(_mm512_madd_epi16(raw(a), raw(b))); }

NYBBLE_INLINE Ints load_byte_table(const void* table) { return as<Ints>(_mm512_broadcast_i32x4(load<__m128i>(table))); }
NYBBLE_INLINE Ints look_up_bytes(Ints table, Ints bytes) {
  return as<Ints>(_mm512_shuffle_epi8(raw(table), raw(bytes)));
}

NYBBLE_INLINE void store_int8(void* address, const Ints (&values)[1]) {
  store(address, _mm512_cvtsepi32_epi8(raw(values[0])));
}

NYBBLE_INLINE Shorts multiply_byte_pairs(Ints unsigned_bytes, Ints signed_bytes) {
  return as<Shorts>(_mm512_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
}

NYBBLE_INLINE Ints add_short_pairs(Shorts x) {
  return as<Ints>(_mm512_madd_epi16(as<__m512i>(x), _mm512_set1_epi16(1)));
}

#ifdef NYBBLE_BYTE_QUAD_DOT
NYBBLE_INLINE Ints add_byte_quad_products(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
  return as<Ints>(_mm512_dpbusd_epi32(raw(sum), raw(unsigned_bytes), raw(signed_bytes)));
}
#endif

}  // namespace nybble::cpu::NYBBLE_ISA
