#include "calibrate/layer_quantizer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/shape.h"
#include "calibrate/rounding.h"
#include "calibrate/weight_reader.h"
#include "cpu/micro/routines.h"

namespace nybble::calibration {
namespace {

constexpr int64_t kWeightsAtOnce = 2 << 20;

int64_t rows_in_group(const WeightShape& shape, const StageStatistics& statistics) {
  return shape.rows / std::ssize(statistics.weightings);
}

// What rounding to int8 adds to the square of each of one group's inputs, before their scales. A zero stays exact.
std::vector<float> activation_noise(const StageStatistics& statistics, int64_t group, const WeightShape& shape,
                                    int64_t block, std::span<const float> input_scales) {
  std::vector<float> noise(shape.depth());
  const Matrix& examples = statistics.examples;
  if (shape.channels < kSmallestGroup) return noise;
  const auto scale_of = [&](int64_t column) {
    return input_scales.empty() ? 1 : input_scales[column % shape.channels];
  };
  const WeightFormat blocks = {.shape = shape, .scale = {.group = block}};
  for (int64_t row = 0; row < examples.rows; ++row) {
    const float* const x = examples[row] + group * examples.columns / std::ssize(statistics.weightings);
    for_each_group(blocks, [&](int64_t, int64_t first, int64_t count) {
      float largest = 0;
      for (int64_t column = first; column < first + count; ++column)
        largest = std::max(largest, std::abs(x[column]) * scale_of(column));
      for (int64_t column = first; column < first + count; ++column) {
        const float step = largest / 127 / scale_of(column);
        noise[column] += std::min(step * step / 12, x[column] * x[column]) / static_cast<float>(examples.rows);
      }
    });
  }
  return noise;
}

// The mean square of each channel's weights. Each row counts alike, since each gets its own steps.
void add_channel_squares(const Weights& layer, std::span<double> squares) {
  constexpr int64_t kEnoughRows = 512;
  const WeightShape& shape = layer.format.shape;
  const WeightReader reader(layer);
  std::vector<float> values(shape.depth());
  for (int64_t row = 0; row < shape.rows; row += divide_up(shape.rows, kEnoughRows)) {
    reader.read(row, values);
    const double total = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    if (!(total > 0)) continue;
    for (int64_t column = 0; column < shape.depth(); ++column)
      squares[column % shape.channels] += static_cast<double>(values[column]) * values[column] / total;
  }
}

// The logarithm of how much larger each channel's weights are than its inputs are important, around a mean of 0.
std::vector<double> channel_imbalance(std::span<const Weights* const> layers, const Weighting& weighting) {
  const int64_t channels = layers.front()->format.shape.channels;
  std::vector<double> sizes(channels);
  for (const Weights* layer : layers) add_channel_squares(*layer, sizes);
  const double least_size = 1e-4 * std::accumulate(sizes.begin(), sizes.end(), 0.0) / static_cast<double>(channels);
  std::vector<double> importance(channels);
  for (int64_t position = 0; position < std::ssize(weighting.columns); ++position) {
    const double root = weighting.factor[position][position];
    if (weighting.columns[position] < weighting.depth)
      importance[weighting.columns[position] % channels] += root * root;
  }
  std::vector<double> imbalance(channels);
  if (!(least_size > 0)) return imbalance;
  for (int64_t channel = 0; channel < channels; ++channel)
    imbalance[channel] = std::log((sizes[channel] + least_size) / importance[channel]) / 2;
  const double mean = std::accumulate(imbalance.begin(), imbalance.end(), 0.0) / static_cast<double>(channels);
  for (double& value : imbalance) value -= mean;
  return imbalance;
}

}  // namespace

std::vector<OutputError> estimate_errors(const Weights& layer, const StageStatistics& statistics,
                                         std::span<const Quantization> formats, std::span<const float> input_scales,
                                         Algebra& algebra) {
  const WeightShape& shape = layer.format.shape;
  const int64_t sampled = std::min<int64_t>(shape.rows, formats.size() > 1 ? 24 : 96);
  const int64_t group_rows = rows_in_group(shape, statistics);
  std::map<int64_t, std::vector<int64_t>> rows_by_group;
  for (int64_t index = 0; index < sampled; ++index) {
    const int64_t row = (2 * index + 1) * shape.rows / (2 * sampled);
    rows_by_group[row / group_rows].push_back(row);
  }

  const WeightReader reader(layer);
  std::vector<OutputError> errors(formats.size());
  for (const auto& [group, rows] : rows_by_group) {
    // Every row in every format, so that one sweep does them all.
    const Matrix weights(std::ssize(rows) * std::ssize(formats), shape.depth());
    std::vector<Quantization> format_of_row;
    for (const int64_t row : rows) {
      const int64_t first = std::ssize(format_of_row);
      reader.read(row, weights.row(first));
      for (int64_t copy = 1; copy < std::ssize(formats); ++copy)
        std::ranges::copy(weights.row(first), weights[first + copy]);
      format_of_row.insert(format_of_row.end(), formats.begin(), formats.end());
    }
    const std::vector<RoundedRow> rounded =
        round_rows(weights, format_of_row, shape, statistics.weightings[group], input_scales, algebra);

    std::map<int64_t, std::vector<float>> noise_by_block;
    for (int64_t index = 0; index < weights.rows; ++index) {
      const int64_t size = format_of_row[index].group;
      const int64_t block = size == kWholeRow ? cpu::kLongestBlock : std::min<int64_t>(size, cpu::kLongestBlock);
      std::vector<float>& noise = noise_by_block[block];
      if (noise.empty()) noise = activation_noise(statistics, group, shape, block, input_scales);
      const double factor = layer.row_factor(rows[index / formats.size()]);
      const double share = factor * factor * static_cast<double>(shape.rows) / static_cast<double>(sampled);
      OutputError& error = errors[index % formats.size()];
      error.of_weights += share * rounded[index].error;
      error.of_activations +=
          share * std::inner_product(noise.begin(), noise.end(), weights[index], 0.0, std::plus(),
                                     [](double square, double weight) { return square * weight * weight; });
    }
  }
  return errors;
}

std::vector<float> choose_input_scales(std::span<const Weights* const> layers, std::span<const Quantization> formats,
                                       const StageStatistics& statistics, Algebra& algebra) {
  constexpr double kWidestScale = 16;
  constexpr double kLeastGain = 0.98;
  if (!statistics.weightings.front().is_known()) return {};
  const auto error_of = [&](size_t layer, std::span<const float> scales) {
    return estimate_errors(*layers[layer], statistics, formats.subspan(layer, 1), scales, algebra).front().total();
  };
  std::vector<double> unscaled(layers.size());
  for (size_t layer = 0; layer < layers.size(); ++layer) unscaled[layer] = error_of(layer, {});

  const std::vector<double> imbalance = channel_imbalance(layers, statistics.weightings.front());
  std::vector<float> best;
  double least = kLeastGain * static_cast<double>(layers.size());
  // If a step follows its group's root mean square, the power 1/2 is best. It follows the largest weight in part.
  for (const double power : {0.15, 0.3, 0.45}) {
    std::vector<float> scales(imbalance.size());
    for (size_t channel = 0; channel < scales.size(); ++channel)
      scales[channel] =
          static_cast<float>(std::clamp(std::exp(power * imbalance[channel]), 1 / kWidestScale, kWidestScale));
    double relative = 0;
    for (size_t layer = 0; layer < layers.size(); ++layer)
      relative += unscaled[layer] > 0 ? error_of(layer, scales) / unscaled[layer] : 1;
    if (!(relative < least)) continue;
    least = relative;
    best = std::move(scales);
  }
  return best;
}

QuantizedPart quantize_layer(const Weights& layer, const Quantization& format, const StageStatistics& statistics,
                             const std::array<Matrix, 2>* drift, std::span<const float> input_scales,
                             Algebra& algebra) {
  const WeightShape& shape = layer.format.shape;
  const bool has_drift = drift != nullptr && (*drift)[0].rows > 0;
  const int64_t group_rows = rows_in_group(shape, statistics);
  // What is trusted of the drift is judged over all of a group's rows.
  const int64_t batch = has_drift ? group_rows : std::min(group_rows, divide_up(kWeightsAtOnce, shape.depth()));
  const std::vector<Quantization> formats(batch, format);
  const WeightReader reader(layer);

  QuantizedPart part = {.weights = blank_weights(quantized_format(shape, format))};
  part.corrections.input_scales.assign(input_scales.begin(), input_scales.end());
  if (std::ranges::any_of(statistics.weightings, &Weighting::has_bias)) part.corrections.shifts.resize(shape.rows);
  for (int64_t first = 0; first < shape.rows;) {
    const int64_t end = std::min(first + batch, round_up(first + 1, group_rows));
    const Weighting& weighting = statistics.weightings[first / group_rows];
    const Matrix weights = reader.read(first, end);
    std::vector<float> shifts(end - first);
    if (has_drift) {
      const View halves[] = {(*drift)[0].row_range(first, end), (*drift)[1].row_range(first, end)};
      shifts = undo_drift(weights, halves, weighting, algebra);
    }
    const std::vector<RoundedRow> rounded = round_rows(weights, formats, shape, weighting, input_scales, algebra);
    for (int64_t row = first; row < end; ++row) {
      store_row(rounded[row - first], row, part.weights);
      if (weighting.has_bias()) part.corrections.shifts[row] = shifts[row - first] + rounded[row - first].shift;
    }
    first = end;
  }
  return part;
}

}  // namespace nybble::calibration
