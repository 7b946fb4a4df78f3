// Included by simd.h, which describes these functions.
#pragma once

#include <immintrin.h>

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kRegisters = 16;
using Shiftable = UnsignedShorts;

NYBBLE_INLINE __m256i raw(Ints x) { return as<__m256i>(x); }

NYBBLE_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
NYBBLE_INLINE Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
NYBBLE_INLINE Floats floor(Floats x) { return _mm256_floor_ps(x); }
NYBBLE_INLINE Floats round(Floats x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
NYBBLE_INLINE Ints round_to_ints(Floats x) { return as<Ints>(_mm256_cvtps_epi32(x)); }
NYBBLE_INLINE Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
NYBBLE_INLINE Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }

NYBBLE_INLINE Floats load_first(const float* address, int count) {
  return _mm256_maskload_ps(address, raw(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
}

// AMD's cores before Zen 4 take dozens of cycles over a masked store.
NYBBLE_INLINE void store_first(float* address, Floats x, int count) {
  if (count == kLanes) return store(address, x);
  __m128 part = _mm256_castps256_ps128(x);
  if ((count & 4) != 0) {
    store(address, part);
    part = _mm256_extractf128_ps(x, 1);
    address += 4;
  }
  if ((count & 2) != 0) {
    store(address, _mm_cvtsi128_si64(_mm_castps_si128(part)));
    part = _mm_movehl_ps(part, part);
    address += 2;
  }
  if ((count & 1) != 0) *address = part[0];
}

NYBBLE_INLINE Floats load_half(const void* address) { return _mm256_cvtph_ps(load<__m128i>(address)); }

NYBBLE_INLINE Floats load_bfloat(const void* address) {
  return as<Floats>(as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(address))) << 16);
}

NYBBLE_INLINE void store_half(void* address, Floats x) {
  store(address, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

NYBBLE_INLINE Ints load_int8(const void* address) {
  return as<Ints>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(address))));
}

NYBBLE_INLINE Words gather_words(const uint32_t* table, Words indices) {
  return as<Words>(_mm256_i32gather_epi32(reinterpret_cast<const int*>(table), as<__m256i>(indices), 4));
}

NYBBLE_INLINE Ints load_uint8(const void* address) {
  return as<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(address))));
}

NYBBLE_INLINE Ints pack_bytes(Ints a, Ints b, Ints c, Ints d) {
  const auto mixed =
      as<Ints>(_mm256_packus_epi16(_mm256_packs_epi32(raw(a), raw(b)), _mm256_packs_epi32(raw(c), raw(d))));
  return __builtin_shufflevector(mixed, mixed, 0, 4, 1, 5, 2, 6, 3, 7);
}

NYBBLE_INLINE Ints load_int8_pairs(const void* address) {
  return as<Ints>(_mm256_cvtepi8_epi16(load<__m128i>(address)));
}
NYBBLE_INLINE Ints multiply_short_pairs(Ints a, Ints b) { return as<Ints>(_mm256_madd_epi16(raw(a), raw(b))); }

NYBBLE_INLINE Ints load_byte_table(const void* table) {
  return as<Ints>(_mm256_broadcastsi128_si256(load<__m128i>(table)));
}
NYBBLE_INLINE Ints look_up_bytes(Ints table, Ints bytes) {
  return as<Ints>(_mm256_shuffle_epi8(raw(table), raw(bytes)));
}

NYBBLE_INLINE void store_int8(void* address, const Ints (&values)[2]) {
  const __m256i shorts = _mm256_permute4x64_epi64(_mm256_packs_epi32(raw(values[0]), raw(values[1])), 0b11'01'10'00);
  store(address, _mm_packs_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
}

NYBBLE_INLINE Shorts multiply_byte_pairs(Ints unsigned_bytes, Ints signed_bytes) {
  return as<Shorts>(_mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
}

NYBBLE_INLINE Ints add_short_pairs(Shorts x) {
  return as<Ints>(_mm256_madd_epi16(as<__m256i>(x), _mm256_set1_epi16(1)));
}

#ifdef NYBBLE_BYTE_QUAD_DOT
NYBBLE_INLINE Ints add_byte_quad_products(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
  return as<Ints>(_mm256_dpbusd_avx_epi32(raw(sum), raw(unsigned_bytes), raw(signed_bytes)));
}
#endif

}  // namespace nybble::cpu::NYBBLE_ISA
