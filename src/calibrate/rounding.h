// Rounding with error feedback, which is GPTQ's method: each weight is moved to make up for the errors of those that
// were rounded before it.
#pragma once

#include <span>
#include <vector>

#include "calibrate/weighting.h"
#include "quant/quantize.h"
#include "quant/two_levels.h"

namespace nybble::calibration {

struct RoundedRow {
  std::vector<uint8_t> codes;
  std::vector<Levels> levels;  // As the format holds them, times the factor.
  TwoLevelRow stored;          // With one level, only that factor.
  float shift = 0;             // To be added to the row's output.
  double error = 0;            // The mean square that it adds to the row's output.
};

// Rounds each row of `weights` to its own format. What is stored is the weights divided by `input_scales`, which is
// empty or has one for each channel. `shape.rows` is not used.
std::vector<RoundedRow> round_rows(const View& weights, std::span<const Quantization> formats, const WeightShape& shape,
                                   const Weighting& weighting, std::span<const float> input_scales, Algebra& algebra);

void store_row(const RoundedRow& rounded, int64_t row, Weights& weights);

// Changes `weights` to undo as much as they can of an error in the layer's outputs, and gives the shifts that go with
// that. `drift` is the mean of that error times each input, by column, over each half of the samples. Only what the
// halves agree on is trusted.
std::vector<float> undo_drift(const View& weights, std::span<const View, 2> drift, const Weighting& weighting,
                              Algebra& algebra);

}  // namespace nybble::calibration
