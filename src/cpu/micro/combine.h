// The three ways to combine many floats into one.
#pragma once

#include "cpu/micro/routines.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {

struct Sum {
  static constexpr float kNeutral = 0;
  NYBBLE_INLINE Floats operator()(Floats a, Floats b) const { return a + b; }
};

struct Max {
  static constexpr float kNeutral = -__builtin_inff();
  NYBBLE_INLINE Floats operator()(Floats a, Floats b) const { return max_or_nan(a, b); }
};

struct Min {
  static constexpr float kNeutral = __builtin_inff();
  NYBBLE_INLINE Floats operator()(Floats a, Floats b) const { return min_or_nan(a, b); }
};

template <class Visit>
NYBBLE_INLINE void with_combiner(Combine combine, Visit visit) {
  switch (combine) {
    case Combine::sum: return visit(Sum());
    case Combine::max: return visit(Max());
    case Combine::min: return visit(Min());
  }
}

}  // namespace nybble::cpu::NYBBLE_ISA
