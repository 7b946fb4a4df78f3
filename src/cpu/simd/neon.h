// Included by simd.h, which describes these functions.
#pragma once

#include <arm_neon.h>

#include "cpu/simd/four_lanes.h"

namespace nybble::cpu::NYBBLE_ISA {

constexpr int kRegisters = 32;
using Shiftable = uint8x16_t;

NYBBLE_INLINE int8x16_t raw(Ints x) { return vreinterpretq_s8_s32(x); }

NYBBLE_INLINE Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
NYBBLE_INLINE Floats sqrt(Floats x) { return vsqrtq_f32(x); }
NYBBLE_INLINE Floats floor(Floats x) { return vrndmq_f32(x); }
NYBBLE_INLINE Floats round(Floats x) { return vrndnq_f32(x); }
NYBBLE_INLINE Ints round_to_ints(Floats x) { return vcvtnq_s32_f32(x); }

NYBBLE_INLINE Floats load_half(const void* address) { return vcvt_f32_f16(load<float16x4_t>(address)); }
NYBBLE_INLINE Floats load_bfloat(const void* address) { return as<Floats>(vshll_n_u16(load<uint16x4_t>(address), 16)); }
NYBBLE_INLINE void store_half(void* address, Floats x) { store(address, vcvt_f16_f32(x)); }

NYBBLE_INLINE Ints load_int8(const void* address) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(address)))));
}

NYBBLE_INLINE Ints load_uint8(const void* address) {
  return as<Ints>(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<uint32_t>(address))))));
}

NYBBLE_INLINE Ints load_int8_pairs(const void* address) { return as<Ints>(vmovl_s8(load<int8x8_t>(address))); }

NYBBLE_INLINE Ints multiply_short_pairs(Ints a, Ints b) {
  return vpaddq_s32(vmull_s16(vget_low_s16(as<Shorts>(a)), vget_low_s16(as<Shorts>(b))),
                    vmull_high_s16(as<Shorts>(a), as<Shorts>(b)));
}

NYBBLE_INLINE Ints pack_bytes(Ints a, Ints b, Ints c, Ints d) {
  return as<Ints>(vqmovun_high_s16(vqmovun_s16(vqmovn_high_s32(vqmovn_s32(a), b)), vqmovn_high_s32(vqmovn_s32(c), d)));
}

NYBBLE_INLINE Ints look_up_bytes(Ints table, Ints bytes) {
  return as<Ints>(vqtbl1q_s8(raw(table), as<uint8x16_t>(bytes)));
}

NYBBLE_INLINE void store_int8(void* address, const Ints (&values)[4]) {
  const auto to_shorts = [](Ints a, Ints b) { return as<int8x16_t>(vuzp1q_s16(as<Shorts>(a), as<Shorts>(b))); };
  store(address, vuzp1q_s8(to_shorts(values[0], values[1]), to_shorts(values[2], values[3])));
}

}  // namespace nybble::cpu::NYBBLE_ISA
