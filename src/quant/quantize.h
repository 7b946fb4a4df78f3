#pragma once

#include <cstdint>

#include "quant/weights.h"

namespace nybble {

struct Quantization {
  int bits = 4;
  int64_t group = kWholeRow;
  bool symmetric = false;

  bool operator==(const Quantization&) const = default;
};

// Rounds float or coded weights to codes, searching for each group's best range. The result does not depend on
// `threads`. Throws if a weight is NaN or beyond 2^126.
Weights quantize(const Weights& source, const Quantization& quantization, int threads);

}  // namespace nybble
