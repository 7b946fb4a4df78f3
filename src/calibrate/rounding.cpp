#include "calibrate/rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

#include "base/elements.h"
#include "base/half.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "quant/bit_stream.h"
#include "quant/half_levels.h"
#include "quant/range_search.h"

namespace nybble::calibration {
namespace {

// Calls step(row, position, feedback) from the last position to the first. `feedback` is the change of that weight
// which best makes up for the errors so far, and the step returns how far the weight ends up below what it was.
// `errors` comes in with an error to start from, times the factor, and leaves with the steps' results.
template <class Step>
void sweep(const View& errors, const Weighting& weighting, Algebra& algebra, const Step& step) {
  constexpr int64_t kRowsPerTask = 16;
  const int64_t size = errors.columns;
  for (int64_t first = (size - 1) / kPanel * kPanel; first >= 0; first -= kPanel) {
    const int64_t end = std::min(size, first + kPanel);
    const View strip = weighting.factor.row_range(first, end);
    algebra.add_product(errors.column_range(first, end), errors.column_range(end, size), strip.column_range(end, size));
    parallel_for(algebra.threads(), divide_up(errors.rows, kRowsPerTask), [&](int64_t task, int) {
      const int64_t end_row = std::min(errors.rows, (task + 1) * kRowsPerTask);
      for (int64_t position = end - 1; position >= first; --position) {
        const float* const coupling = weighting.factor[position];
        const float inverse = 1 / coupling[position];
        for (int64_t row = task * kRowsPerTask; row < end_row; ++row) {
          float* const pending = errors[row];
          const float error = pending[position] = step(row, position, pending[position] * inverse);
          for (int64_t earlier = first; earlier < position; ++earlier) pending[earlier] += error * coupling[earlier];
        }
      }
    });
  }
}

class RowRounder {
 public:
  RowRounder(const View& weights, std::span<const Quantization> formats, const WeightShape& shape,
             const Weighting& weighting, std::span<const float> input_scales)
      : weights_(weights),
        formats_(formats),
        shape_(shape),
        weighting_(weighting),
        scales_(shape.depth(), 1.0f),
        importance_(shape.depth(), 1.0f),
        rows_(weights.rows),
        groups_of_row_(weights.rows) {
    for (int64_t column = 0; column < shape.depth() && !input_scales.empty(); ++column)
      scales_[column] = input_scales[column % shape.channels];
    weigh_columns();
    for (int64_t row = 0; row < weights.rows; ++row) groups_of_row_[row] = groups_for(formats[row]);
  }

  std::vector<RoundedRow> run(Algebra& algebra) {
    parallel_for(algebra.threads(), weights_.rows, [&](int64_t row, int) { choose_levels(row); });
    if (!weighting_.is_known()) return std::move(rows_);
    const Matrix errors(weights_.rows, std::ssize(weighting_.columns));
    sweep(errors, weighting_, algebra, [&](int64_t row, int64_t position, float feedback) {
      const int64_t column = weighting_.columns[position];
      if (column == shape_.depth()) return -(rows_[row].shift = feedback);
      const float weight = weights_[row][column];
      const float rounded = round(row, column, weight + feedback);
      const double left = (weight + feedback - rounded) * weighting_.factor[position][position];
      rows_[row].error += left * left;
      return weight - rounded;
    });
    return std::move(rows_);
  }

 private:
  void weigh_columns() {
    for (int64_t position = 0; position < std::ssize(weighting_.columns); ++position) {
      const int64_t column = weighting_.columns[position];
      if (column < shape_.depth()) importance_[column] = weighting_.error_sizes[position] * scales_[column];
    }
    const float largest = std::ranges::max(importance_);
    for (float& value : importance_) value = std::max((value / largest) * (value / largest), 1e-12f);
  }

  // The group of each column.
  const int32_t* groups_for(const Quantization& quantization) {
    std::vector<int32_t>& groups = groups_by_size_[quantization.group];
    if (groups.empty()) {
      for_each_group(quantized_format(shape_, quantization), [&](int64_t group, int64_t, int64_t count) {
        groups.insert(groups.end(), count, static_cast<int32_t>(group));
      });
    }
    return groups.data();
  }

  void choose_levels(int64_t row) {
    const WeightFormat format = quantized_format(shape_, formats_[row]);
    std::vector<float> stored(shape_.depth());
    std::ranges::transform(weights_.row(row), scales_, stored.begin(), std::divides());
    RoundedRow& result = rows_[row];
    result.codes.resize(stored.size());
    result.levels.resize(format.groups_per_row());
    for_each_group(format, [&](int64_t group, int64_t first, int64_t count) {
      result.levels[group] = search_levels(std::span(stored).subspan(first, count), format.code.bits,
                                           format.scale.symmetric, std::span(importance_).subspan(first, count));
    });
    if (format.scale.has_two_levels()) {
      result.stored = settle_two_levels(format, stored, importance_, result.levels);
    } else {
      result.stored.factor = settle_half_levels(result.levels);
    }
    for (int64_t column = 0; column < shape_.depth() && !weighting_.is_known(); ++column) {
      const double left = weights_[row][column] - round(row, column, weights_[row][column]);
      result.error += left * left;
    }
  }

  // Stores the nearest code, and gives the weight that it stands for.
  float round(int64_t row, int64_t column, float wanted) {
    const auto [scale, offset] = rows_[row].levels[groups_of_row_[row][column]];
    const auto middle = static_cast<float>(middle_code(formats_[row].bits));
    const float exact = scale == 0 ? 0 : (wanted / scales_[column] - offset) / scale;
    const auto code = static_cast<uint8_t>(std::max(0.0f, std::min(exact + middle + 0.5f, 2 * middle - 0.5f)));
    rows_[row].codes[column] = code;
    return (scale * (static_cast<float>(code) - middle) + offset) * scales_[column];
  }

  View weights_;
  std::span<const Quantization> formats_;
  WeightShape shape_;
  const Weighting& weighting_;
  std::vector<float> scales_;
  std::vector<float> importance_;
  std::vector<RoundedRow> rows_;
  std::map<int64_t, std::vector<int32_t>> groups_by_size_;
  std::vector<const int32_t*> groups_of_row_;
};

// By position, and divided by the factor's transpose, so that its columns are independent.
Matrix whitened(const View& drift, const Weighting& weighting, Algebra& algebra) {
  Matrix result(drift.rows, std::ssize(weighting.columns));
  for (int64_t row = 0; row < result.rows; ++row) {
    for (int64_t position = 0; position < result.columns; ++position)
      result[row][position] = drift[row][weighting.columns[position]];
  }
  algebra.solve(result, weighting.factor);
  return result;
}

}  // namespace

std::vector<RoundedRow> round_rows(const View& weights, std::span<const Quantization> formats, const WeightShape& shape,
                                   const Weighting& weighting, std::span<const float> input_scales, Algebra& algebra) {
  return RowRounder(weights, formats, shape, weighting, input_scales).run(algebra);
}

void store_row(const RoundedRow& rounded, int64_t row, Weights& weights) {
  const float factor = weights.row_factors[row] = rounded.stored.factor;
  write_bit_stream(rounded.codes, weights.format.code.bits, weights.data.mutable_data(), row * weights.row_stride);
  if (weights.multiples) return store_two_levels(rounded.stored, row, weights);
  const int64_t groups = std::ssize(rounded.levels);
  for (int64_t group = 0; group < groups; ++group) {
    const auto [scale, offset] = rounded.levels[group];
    store_double(DType::float16, weights.scales.mutable_data(), row * groups + group, scale / factor);
    if (weights.offsets)
      store_double(DType::float16, weights.offsets->mutable_data(), row * groups + group, offset / factor);
  }
}

std::vector<float> undo_drift(const View& weights, std::span<const View, 2> drift, const Weighting& weighting,
                              Algebra& algebra) {
  std::vector<float> shifts(weights.rows);
  if (!weighting.is_known()) return shifts;
  const Matrix both = whitened(drift[0], weighting, algebra);
  const Matrix second = whitened(drift[1], weighting, algebra);

  // The halves' noise is independent, so their product estimates the square of the true drift.
  std::vector<double> agreed(both.columns);
  std::vector<double> observed(both.columns);
  for (int64_t row = 0; row < both.rows; ++row) {
    for (int64_t position = 0; position < both.columns; ++position) {
      agreed[position] += 4.0 * both[row][position] * second[row][position];
      both[row][position] += second[row][position];
      observed[position] += static_cast<double>(both[row][position]) * both[row][position];
    }
  }
  if (!std::ranges::all_of(observed, [](double square) { return std::isfinite(square); })) return shifts;
  for (int64_t row = 0; row < both.rows; ++row) {
    for (int64_t position = 0; position < both.columns; ++position)
      both[row][position] *= agreed[position] > 0 ? static_cast<float>(agreed[position] / observed[position]) : 0;
  }

  sweep(both, weighting, algebra, [&](int64_t row, int64_t position, float feedback) {
    const int64_t column = weighting.columns[position];
    (column == weighting.depth ? shifts[row] : weights[row][column]) += feedback;
    return -feedback;
  });
  return shifts;
}

}  // namespace nybble::calibration
