// Cases of experts and of recurrent layers.
#pragma once

#include "conformance/cases.h"

namespace nybble::conformance {

struct ExpertSizes {
  int64_t rows;
  int64_t experts;
  int64_t chosen;
  int64_t channels;
  int64_t outputs;
  bool shares_input = true;  // Otherwise each choice has an input of its own.
};

// `matrix` makes each expert's weights from a seed. The inputs are -1, 0 and 1, and the two of a pair differ by at most
// 1, so that rounding to int8 leaves them alone.
Case experts_case(const ExpertSizes& sizes, const std::function<Weights(const WeightShape&, uint32_t)>& matrix,
                  uint32_t seed);

// The first `split` rows are one sequence, and the rest another.
Case short_conv_case(int64_t rows, int64_t split, int64_t channels, int64_t taps, uint32_t seed);

struct RecurrentHeads {
  int64_t key_heads;
  int64_t heads;
  int64_t key_size;
  int64_t value_size;
};

Case recurrence_case(const Recurrence& op, int64_t rows, int64_t split, const RecurrentHeads& heads, uint32_t seed);

}  // namespace nybble::conformance
