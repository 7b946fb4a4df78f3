// Included by dot.h. The policies for x86's instructions, which multiply unsigned bytes by signed ones.
#pragma once

namespace nybble::cpu::NYBBLE_ISA {

#ifdef NYBBLE_BYTE_QUAD_DOT

struct QuadDot : Int32Dot {
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    return in_register(add_byte_quad_products(sum, codes, x));
  }
};

template <int Bits>
using DotFor = QuadDot;
template <int Bits>
using FullDotFor = QuadDot;
using LowCodesDot = QuadDot;
using PairedDot = QuadDot;

constexpr int longest_exact_block(int /*bits*/) { return kLongestBlock; }
constexpr double speed_over_floats(int /*bits*/) { return 3; }

#else

// Narrow codes are summed in 16 bits, and widened once a block.
struct NarrowDot {
  using Sum = Shorts;
  NYBBLE_INLINE static Ints start(int zero, PairSums sums) { return start_of_pairs(zero, sums); }
  NYBBLE_INLINE static Sum begin(Ints lanes) { return as<Sum>(lanes); }
  NYBBLE_INLINE static Ints prepare(Ints codes) { return codes; }
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) { return in_register(sum + multiply_byte_pairs(codes, x)); }
  NYBBLE_INLINE static Ints total(Sum sum) { return add_short_pairs(sum); }
};

struct WideDot : Int32Dot {
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    return in_register(sum + add_short_pairs(multiply_byte_pairs(codes, x)));
  }
};

// Codes below 64 leave room for two quads in 16 bits, which halves the widening.
struct PairedDot : Int32Dot {
  static constexpr bool kTakesTwoQuads = true;
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x, Ints next_codes, Ints next_x) {
    return in_register(sum + add_short_pairs(multiply_byte_pairs(codes, x) + multiply_byte_pairs(next_codes, next_x)));
  }
};

// A pair of 8-bit products saturates 16 bits only if its activations have one sign, and add up to more than 128. So odd
// activations are negated, with 255 less their codes, and rounding leaves neighbours at most 128 apart. That costs
// nothing after a ReLU, and up to 0.4 bits for normal noise.
struct AlternatingDot : WideDot {
  static constexpr bool kNegatesOdd = true;
  // These sums are of the even activations and of the odd ones, as they were.
  NYBBLE_INLINE static Ints start(int zero, PairSums sums) { return Int32Dot::start(zero, sums) + 255 * sums.second; }
  NYBBLE_INLINE static Ints prepare(Ints codes) { return as<Ints>(as<Words>(codes) ^ 0xff00ff00); }
};

// A grid's activations cannot be bounded so, and the codes' top bits are multiplied apart.
struct SplitDot : Int32Dot {
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    const Ints low = codes & 0x7f7f7f7f;
    return WideDot::add(WideDot::add(sum, low, x), codes ^ low, x);
  }
};

template <int Bits>
using DotFor = std::conditional_t<Bits <= 4, NarrowDot, std::conditional_t<Bits == 8, AlternatingDot, WideDot> >;
template <int Bits>
using FullDotFor = std::conditional_t<Bits == 8, SplitDot, DotFor<Bits> >;
using LowCodesDot = WideDot;

constexpr int longest_exact_block(int bits) { return longest_block_of_pairs(bits); }
constexpr double speed_over_floats(int bits) { return bits <= 4 ? 2.2 : 1.7; }

#endif

}  // namespace nybble::cpu::NYBBLE_ISA
