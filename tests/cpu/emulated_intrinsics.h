// Lets the AVX-512 micro-kernels, unchanged, run on a CPU that has only AVX2. Their intrinsics come from SIMDe, and the
// few that SIMDe 0.7 lacks or gets wrong are written out here. This checks the kernels' logic, not the compiler's
// AVX-512 code.
#pragma once

#define NYBBLE_EMULATED_INTRINSICS
#define SIMDE_ENABLE_NATIVE_ALIASES

#include <simde/x86/avx512/abs.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov_mask.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/packus.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/setzero.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/sub.h>

#include <cstring>

namespace emulated {

// Applies a 256-bit instruction to each half of its operand.
template <class Result, class Half, class Whole, class Instruction>
static inline Result by_halves(const Whole& whole, Instruction instruction) {
  Half halves[2];
  std::memcpy(halves, &whole, sizeof halves);
  const decltype(instruction(halves[0])) results[2] = {instruction(halves[0]), instruction(halves[1])};
  Result result;
  std::memcpy(&result, results, sizeof result);
  return result;
}

static inline __m512 masked_load(__mmask16 mask, const float* address) {
  __m512 result = {};
  for (int lane = 0; lane < 16; ++lane) {
    if ((mask >> lane & 1) != 0) result[lane] = address[lane];
  }
  return result;
}

static inline void masked_store(float* address, __mmask16 mask, __m512 values) {
  for (int lane = 0; lane < 16; ++lane) {
    if ((mask >> lane & 1) != 0) address[lane] = values[lane];
  }
}

}  // namespace emulated

#define _mm512_maskz_loadu_ps emulated::masked_load
#define _mm512_mask_storeu_ps emulated::masked_store
#define _mm512_cvtps_epi32(x) \
  emulated::by_halves<__m512i, __m256>(x, [](__m256 half) { return _mm256_cvtps_epi32(half); })
#define _mm512_cvtph_ps(x) emulated::by_halves<__m512, __m128i>(x, [](__m128i half) { return _mm256_cvtph_ps(half); })
#define _mm512_cvtepu16_epi32(x) \
  emulated::by_halves<__m512i, __m128i>(x, [](__m128i half) { return _mm256_cvtepu16_epi32(half); })
#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode) \
  emulated::by_halves<__m256i, __m256>(x, [](__m256 half) { return _mm256_cvtps_ph(half, mode); })
#define _mm512_cvtepi8_epi32(x) \
  emulated::by_halves<__m512i, int64_t>(x, [](int64_t half) { return _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(half)); })
#define _mm512_cvtepu8_epi32(x) \
  emulated::by_halves<__m512i, int64_t>(x, [](int64_t half) { return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(half)); })
#undef _mm512_cvtepi8_epi16
#define _mm512_cvtepi8_epi16(x) \
  emulated::by_halves<__m512i, __m128i>(x, [](__m128i half) { return _mm256_cvtepi8_epi16(half); })
#undef _mm512_roundscale_ps
#define _mm512_roundscale_ps(x, mode) \
  emulated::by_halves<__m512, __m256>(x, [](__m256 half) { return _mm256_round_ps(half, mode); })

// SIMDe 0.7.4 gives this alias the wrong number of arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
