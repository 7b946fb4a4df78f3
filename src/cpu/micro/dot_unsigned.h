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
using PositiveDot = QuadDot;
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

// A pair of 8-bit products could saturate 16 bits. Centred codes are at most 128 in size, and then they cannot.
struct CentredDot : Centred<Int32Dot> {
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    return WideDot::add(sum, byte_magnitudes(codes), negate_bytes_where_negative(x, codes));
  }
};

// Then the activations can be the unsigned bytes, as they can after a ReLU.
struct PositiveDot : Centred<Int32Dot> {
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) { return WideDot::add(sum, x, codes); }
};

// -128 cannot be negated, so the codes' top bits are multiplied apart.
struct SplitDot : Int32Dot {
  NYBBLE_INLINE static Sum add(Sum sum, Ints codes, Ints x) {
    const Ints low = codes & 0x7f7f7f7f;
    return WideDot::add(WideDot::add(sum, low, x), codes ^ low, x);
  }
};

template <int Bits>
using DotFor = std::conditional_t<Bits <= 4, NarrowDot, std::conditional_t<Bits == 8, CentredDot, WideDot> >;
template <int Bits>
using FullDotFor = std::conditional_t<Bits == 8, SplitDot, DotFor<Bits> >;
using LowCodesDot = WideDot;

constexpr int longest_exact_block(int bits) { return longest_block_of_pairs(bits); }
constexpr double speed_over_floats(int bits) { return bits <= 4 ? 2.2 : 1.5; }

#endif

}  // namespace nybble::cpu::NYBBLE_ISA
