// Exact sums of products of unsigned codes and activations in [-127, 127], four to a lane. FullDotFor also takes
// -128, and so does LowCodesDot, for 8-bit codes of which none is above 128. PairedDot is for codes of 5 or 6 bits that
// go through no table.
//
// Each policy has:  Sum, the accumulator;  prepare(codes), done once for all rows;  add(sum, codes, activations);
// total(sum), as int32;  start(zero, activations' sums), the lane that makes codes count from `zero`;  and
// begin(lanes), the Sum that starts from those.
#pragma once

#include <type_traits>

#include "cpu/micro/routines.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {

// Stops the compiler from regrouping a chain of integer sums, which it would do at the cost of spilling them all.
template <class Vector>
NYBBLE_INLINE Vector in_register(Vector x) {
#if defined(__x86_64__) && !defined(NYBBLE_EMULATED_INTRINSICS)
  asm("" : "+v"(x));
#endif
  return x;
}

// Of a block's activations that meet the first two codes of each quad, and the last two. A lane is a block.
struct PairSums {
  Ints first;
  Ints second;
};

struct Int32Dot {
  using Sum = Ints;
  NYBBLE_INLINE static Ints start(int zero, PairSums sums) { return -zero * (sums.first + sums.second); }
  NYBBLE_INLINE static Sum begin(Ints lanes) { return lanes; }
  NYBBLE_INLINE static Ints prepare(Ints codes) { return codes; }
  NYBBLE_INLINE static Ints total(Sum sum) { return sum; }
};

// For policies that keep a 16-bit sum for each pair of a quad.
NYBBLE_INLINE Ints start_of_pairs(int zero, PairSums sums) {
  return (-zero * sums.first & 0xffff) | as<Ints>(as<Words>(-zero * sums.second) << 16);
}

// Half of a block's products go to each such sum: 16 * 15 * 128, 32 * 7 * 128 and 64 * 3 * 128 all fit.
constexpr int longest_block_of_pairs(int bits) { return bits <= 4 ? 32 << (4 - bits) : kLongestBlock; }

template <class Dot>
constexpr bool kNegatesOddActivations = requires { Dot::kNegatesOdd; };

}  // namespace nybble::cpu::NYBBLE_ISA

// Each of these gives DotFor<bits>, FullDotFor<bits>, LowCodesDot, PairedDot, longest_exact_block(bits)
// and speed_over_floats(bits).
#ifdef NYBBLE_NEON
#include "cpu/micro/dot_signed.h"
#else
#include "cpu/micro/dot_unsigned.h"
#endif
