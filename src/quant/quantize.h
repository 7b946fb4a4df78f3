#pragma once

#include <cstdint>

#include "quant/weights.h"

namespace nybble {

struct Quantization {
  int bits = 4;
  int64_t group = kWholeRow;
  bool symmetric = false;
  bool balanced = false;        // See balance.h.
  bool has_two_levels = false;  // See two_levels.h. The matrix must suit them, and the rest of the format.

  bool operator==(const Quantization&) const = default;
};

// Rounds float or coded weights to codes, searching for each group's best range. The result does not depend on
// `threads`. Throws if a weight is NaN or beyond 2^126.
Weights quantize(const Weights& source, const Quantization& quantization, int threads);

// The format that `quantize` gives, unless some row's levels need fp32.
WeightFormat quantized_format(const WeightShape& shape, const Quantization& quantization);

// Codes, levels and row factors that are all zero.
Weights blank_weights(const WeightFormat& format);

// Visits the groups of a row, with where each starts and how long it is.
void for_each_group(const WeightFormat& format, FunctionRef<void(int64_t group, int64_t first, int64_t count)> visit);

// Throws, naming the row, for a weight that `quantize` would refuse.
void check_quantizable(std::span<const float> weights, int64_t row);

// The same result as `quantize`, a few megabytes of rows at a time, in order. Each batch starts on a byte of the whole
// matrix's codes. If levels turn out to need fp32, it starts again from row 0.
using BatchSink = FunctionRef<void(int64_t first_row, const Weights& batch)>;
void quantize_in_batches(const Weights& source, const Quantization& quantization, int threads, BatchSink sink);

}  // namespace nybble
