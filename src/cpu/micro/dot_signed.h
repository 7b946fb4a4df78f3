// Included by dot.h. The policies for Arm's instructions, which multiply signed bytes by signed ones.
#pragma once

namespace nybble::cpu::NYBBLE_ISA {

// Makes 8-bit codes signed, by taking 128 off each.
template <class Dot>
struct Centred : Dot {
  NYBBLE_INLINE static Ints start(int zero, PairSums sums) { return Dot::start(zero - 128, sums); }
  NYBBLE_INLINE static Ints prepare(Ints codes) { return as<Ints>(as<Words>(codes) ^ 0x80808080); }
};

#ifdef NYBBLE_BYTE_QUAD_DOT

// This one's `add` takes a whole unit of activations, and picks one quad.
struct QuadDot : Int32Dot {
  template <int Quad>
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints unit) {
    return vdotq_laneq_s32(sum, raw(codes), raw(unit), Quad);
  }
};

template <int Bits>
using DotFor = std::conditional_t<Bits == 8, Centred<QuadDot>, QuadDot>;

constexpr int longest_exact_block(int /*bits*/) { return kLongestBlock; }
constexpr double speed_over_floats(int /*bits*/) { return 2.5; }

#else

// A widening product takes half of a vector, which is two channels. Each half keeps its own sums until the block ends.
template <class Vector>
struct Halves {
  Vector low;
  Vector high;
};

// A 16-bit sum for each place in a quad.
struct NarrowDot {
  using Sum = Halves<Shorts>;
  NYBBLE_INLINE static Ints start(int zero, PairSums sums) { return start_of_pairs(zero, sums); }
  NYBBLE_INLINE static Sum begin(Ints lanes) {
    const Shorts spread = vzip1q_s16(as<Shorts>(lanes), Shorts{});
    return {spread, spread};
  }
  NYBBLE_INLINE static Ints prepare(Ints codes) { return codes; }
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    return {vmlal_s8(sum.low, vget_low_s8(raw(codes)), vget_low_s8(raw(x))),
            vmlal_high_s8(sum.high, raw(codes), raw(x))};
  }
  NYBBLE_INLINE static Ints total(Sum sum) { return vpaddlq_s16(vpaddq_s16(sum.low, sum.high)); }
};

// A 32-bit sum for each pair of a quad.
struct WideDot : Int32Dot {
  using Sum = Halves<Ints>;
  NYBBLE_INLINE static Sum begin(Ints lanes) {
    const Ints spread = vzip1q_s32(lanes, Ints{});
    return {spread, spread};
  }
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    return {vpadalq_s16(sum.low, vmull_s8(vget_low_s8(raw(codes)), vget_low_s8(raw(x)))),
            vpadalq_s16(sum.high, vmull_high_s8(raw(codes), raw(x)))};
  }
  NYBBLE_INLINE static Ints total(Sum sum) { return vpaddq_s32(sum.low, sum.high); }
};

template <int Bits>
using DotFor = std::conditional_t<Bits <= 4, NarrowDot, std::conditional_t<Bits == 8, Centred<WideDot>, WideDot> >;

constexpr int longest_exact_block(int bits) { return longest_block_of_pairs(bits); }
constexpr double speed_over_floats(int bits) { return bits <= 4 ? 1.7 : 1.2; }

#endif

template <int Bits>
using FullDotFor = DotFor<Bits>;
using LowCodesDot = DotFor<8>;
using PairedDot = DotFor<6>;

}  // namespace nybble::cpu::NYBBLE_ISA
