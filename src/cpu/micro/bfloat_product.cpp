// Products of bf16 pairs, summed in fp32. A pair lies where the float product has one float, so the loops are its own.
#include "cpu/micro/float_tiles.h"
#include "cpu/micro/float_types.h"
#include "cpu/micro/parts.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

struct PairWeights : FloatWeights {
  NYBBLE_INLINE static Floats repeat(const float* pair) { return as<Floats>(Words{} + load<uint32_t>(pair)); }

  NYBBLE_INLINE static Floats multiply_add(Floats x, Floats weights, Floats sums) {
#ifdef NYBBLE_EMULATED_INTRINSICS
    const auto second = [](Floats pairs) { return as<Floats>(as<Words>(pairs) & 0xffff0000); };
    const auto first = [](Floats pairs) { return as<Floats>(as<Words>(pairs) << 16); };
    return fma(first(x), first(weights), fma(second(x), second(weights), sums));
#else
    return _mm512_dpbf16_ps(sums, as<__m512bh>(x), as<__m512bh>(weights));
#endif
  }
};

void narrow_to_bfloats(const float* x, int64_t count, std::byte* narrowed) {
  auto* const y = reinterpret_cast<uint16_t*>(narrowed);
  for_each_vector(count, [=](int64_t i, auto access) {
#ifdef NYBBLE_EMULATED_INTRINSICS
    NarrowElements<FloatType::bfloat>::write(y + i, access.read(x + i), access);
#else
    _mm256_mask_storeu_epi16(y + i, first_lanes(static_cast<int>(smaller<int64_t>(count - i, kLanes))),
                             as<__m256i>(_mm512_cvtneps_pbh(access.read(x + i))));
#endif
  });
}

}  // namespace

void add_bfloat_products(FloatRoutines& routines) {
  routines.narrow_to_bfloats = narrow_to_bfloats;
  routines.multiply_pairs = multiply_floats<PairWeights>;
}

}  // namespace nybble::cpu::NYBBLE_ISA
