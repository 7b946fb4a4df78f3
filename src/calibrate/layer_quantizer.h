// Quantises whole matrices against their statistics, and estimates what each format would cost.
#pragma once

#include <span>
#include <vector>

#include "calibrate/statistics.h"
#include "quant/quantize.h"
#include "quant/source_tensor.h"

namespace nybble::calibration {

// What a format adds to the squares of a layer's outputs, summed over its rows, for a mean input.
struct OutputError {
  double of_weights = 0;
  double of_activations = 0;  // From rounding them to int8.

  double total() const { return of_weights + of_activations; }
};

// From a sample of the rows, really rounded. `input_scales` may be empty.
std::vector<OutputError> estimate_errors(const Weights& layer, const StageStatistics& statistics,
                                         std::span<const Quantization> formats, std::span<const float> input_scales,
                                         Algebra& algebra);

// AWQ's method: channels that matter more get larger weights, and so finer steps, and their inputs are scaled down to
// match. Empty if that does not help the layers at these formats.
std::vector<float> choose_input_scales(std::span<const Weights* const> layers, std::span<const Quantization> formats,
                                       const StageStatistics& statistics, Algebra& algebra);

// `drift` is this layer's in the statistics, or null. The result has no arrangement.
QuantizedPart quantize_layer(const Weights& layer, const Quantization& format, const StageStatistics& statistics,
                             const std::array<Matrix, 2>* drift, std::span<const float> input_scales, Algebra& algebra);

}  // namespace nybble::calibration
