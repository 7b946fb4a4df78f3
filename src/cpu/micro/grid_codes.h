#pragma once

#include "cpu/micro/routines.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {

// Floats to the nearest of a grid's codes, as ONNX's QuantizeLinear gives them. NaN gets the lowest.
class GridEncoder {
 public:
  NYBBLE_INLINE explicit GridEncoder(ByteGrid grid)
      : unit_(splat(grid.unit)),
        lowest_(splat(-grid.zero)),
        highest_(splat(kLargestByte - grid.zero)),
        zero_(round_to_ints(splat(grid.zero))) {}

  NYBBLE_INLINE Ints operator()(Floats x) const {
    return round_to_ints(min(max(x / unit_, lowest_), highest_)) + zero_;
  }

 private:
  Floats unit_;
  Floats lowest_;
  Floats highest_;
  Ints zero_;
};

}  // namespace nybble::cpu::NYBBLE_ISA
