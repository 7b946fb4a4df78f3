#include "calibrate/weighting.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/importance.h"

namespace nybble::calibration {
namespace {

float usual_square(const std::vector<float>& squares) {
  const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / static_cast<double>(squares.size());
  return std::max(static_cast<float>(runtime::usual_square({squares.begin(), squares.end()})),
                  1e-3f * static_cast<float>(mean));
}

}  // namespace

Weighting Weighting::of(const View& moments, int64_t depth, int64_t samples, Shrinkage shrinkage, Algebra& algebra) {
  constexpr float kLeastDamping = 0.01f;
  constexpr float kTextDamping = 0.2f;
  constexpr int kAttempts = 4;
  const bool has_bias = moments.rows > depth;
  std::vector<float> squares(depth);
  for (int64_t column = 0; column < depth; ++column) squares[column] = moments[column][column];
  const float mean = std::accumulate(squares.begin(), squares.end(), 0.0f) / static_cast<float>(depth);
  if (samples == 0 || !(mean > 0) || !std::isfinite(mean)) return {depth};
  const float usual = usual_square(squares);

  Weighting weighting = {depth, std::vector<int64_t>(depth), Matrix(moments.rows, moments.rows),
                         std::vector<float>(moments.rows)};
  std::vector<int64_t>& columns = weighting.columns;
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::sort(columns, {}, [&](int64_t column) { return std::pair(squares[column], column); });
  if (has_bias) columns.insert(columns.begin(), depth);

  float damping = kLeastDamping + 0.5f * static_cast<float>(depth) / static_cast<float>(samples);
  for (int attempt = 0; attempt < kAttempts; ++attempt, damping *= 10) {
    for (int64_t position = 0; position < moments.rows; ++position) {
      const int64_t column = columns[position];
      float* const row = weighting.factor[position];
      for (int64_t other = 0; other <= position; ++other)
        row[other] = moments[std::max(column, columns[other])][std::min(column, columns[other])];
      if (column < depth) {
        row[position] += damping * (squares[column] + usual) / 2 + shrinkage.isotropy * mean +
                         (shrinkage.is_of_text ? kTextDamping * squares[column] : 0);
      }
      weighting.error_sizes[position] = std::sqrt(row[position]);
    }
    if (!algebra.factor(weighting.factor)) continue;
    // With feedback, an error costs only the part of its input that the later columns cannot stand in for.
    for (int64_t position = 0; position < moments.rows; ++position) {
      float& size = weighting.error_sizes[position];
      const float own_part = weighting.factor[position][position];
      size = shrinkage.is_of_text ? std::sqrt(size * own_part) : own_part;
    }
    return weighting;
  }
  return {depth};
}

}  // namespace nybble::calibration
