#include "calibrate/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "base/thread_pool.h"
#include "calibrate/weight_reader.h"
#include "calibrate/windows.h"

namespace nybble::calibration {
namespace {

constexpr int64_t kWaitingInputs = 1008;  // No power of two, whose columns would share the cache's sets.
constexpr int64_t kEnoughInputs = 40'000;
constexpr int64_t kExampleCount = 48;
// Drift takes two fp32 copies of a matrix, and gains little in one as tall as a vocabulary.
constexpr int64_t kTallestTracked = 16;

// A layer that is alone in its stage can also make up for the errors in what is added to it.
ValueId tracked_residual(const Graph& graph, const Stage& stage) {
  const Node& first = graph.nodes[stage.nodes.front()];
  return stage.nodes.size() == 1 && std::holds_alternative<Conv>(first.op) ? first.input(Conv::kResidual) : kAbsent;
}

// The `index`th of `wanted` places that are spread over `count`, in no pattern that an image's rows could match.
int64_t scattered_place(int64_t index, int64_t wanted, int64_t count, int64_t seed) {
  const int64_t first = index * count / wanted;
  const uint64_t hash = (static_cast<uint64_t>(seed * wanted + index) * 0x9e3779b97f4a7c15U) >> 32;
  return first + static_cast<int64_t>(hash % static_cast<uint64_t>((index + 1) * count / wanted - first));
}

double square_of(std::span<const float> values) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                               [](double value) { return value * value; });
}

void scale_all(const View& view, float factor) {
  for (int64_t row = 0; row < view.rows; ++row) {
    for (float& value : view.row(row)) value = factor == 0 ? 0 : value * factor;
  }
}

}  // namespace

StageStatistics StageStatistics::blind(const WeightShape& shape) {
  StageStatistics statistics;
  statistics.weightings.push_back({shape.depth()});
  return statistics;
}

std::vector<ValueId> values_seen_by(const Graph& graph, const Stage& stage) {
  const Node& first = graph.nodes[stage.nodes.front()];
  const ValueId x = first.inputs[Conv::kX];
  if (std::holds_alternative<Experts>(first.op)) return {x, first.inputs[Experts::kChoices]};
  const ValueId residual = tracked_residual(graph, stage);
  return residual == kAbsent || residual == x ? std::vector{x} : std::vector{x, residual};
}

StatisticsCollector::StatisticsCollector(const Graph& graph, const Stage& stage, int64_t sample_count,
                                         bool tracks_drift, Algebra& algebra)
    : first_(graph.nodes[stage.nodes.front()]),
      groups_(group_count(first_.op)),
      depth_(graph.weights_of(first_)->format.shape.depth()),
      columns_(depth_ + (stage.can_shift ? 1 : 0)),
      residual_(tracks_drift ? tracked_residual(graph, stage) : kAbsent),
      sample_count_(sample_count),
      algebra_(algebra),
      moments_(groups_ * columns_, columns_),
      inputs_(kWaitingInputs, groups_ * columns_),
      input_errors_(tracks_drift ? kWaitingInputs : 0, groups_ * columns_),
      residual_errors_(residual_ != kAbsent ? kWaitingInputs : 0, graph.weights_of(first_)->format.shape.rows),
      transposed_(groups_ * columns_, kWaitingInputs) {
  for (const size_t node : stage.nodes) {
    Layer& layer = layers_.emplace_back(Layer{graph.weights_of(graph.nodes[node])});
    const int64_t rows = layer.stored->format.shape.rows;
    if (!tracks_drift || rows / groups_ > kTallestTracked * depth_) continue;
    layer.weights = WeightReader(*layer.stored).read(0, rows);
    for (Matrix& half : layer.drift) half = Matrix(rows, columns_);
  }
}

void StatisticsCollector::add(const State& state, const State& exact) {
  if (samples_seen_++ == divide_up(sample_count_, 2)) {
    sum_waiting_rows();
    half_ = 1;
  }
  const ValueId input = first_.inputs[Conv::kX];
  const Tensor& x = state.values.at(input);
  // Where sizes depend on data, the two models may not agree on them.
  const State& target = exact.values.at(input).shape() == x.shape() ? exact : state;
  static const Conv linear;
  const auto* const conv = std::get_if<Conv>(&first_.op);
  const Windows windows(conv != nullptr ? *conv : linear, x.shape(), state.symbols);
  const int64_t wanted = std::min(windows.count(), divide_up(kEnoughInputs, sample_count_));
  const auto floats_of = [](const State& from, ValueId value) { return from.values.at(value).values<float>().data(); };
  const auto take = [&](int64_t position, int64_t row) {
    windows.read(floats_of(state, input), position, windows_in(inputs_, row));
    for (int64_t group = 0; group < groups_ && columns_ > depth_; ++group) windows_in(inputs_, row)[group][depth_] = 1;
    if (input_errors_.rows == 0) return;
    windows.read(floats_of(target, input), position, windows_in(input_errors_, row));
    std::ranges::transform(input_errors_.row(row), inputs_.row(row), input_errors_[row], std::minus());
    for (int64_t group = 0; group < groups_ && columns_ > depth_; ++group)
      windows_in(input_errors_, row)[group][depth_] = 0;
    if (residual_ == kAbsent) return;
    const int64_t width = residual_errors_.columns;
    const float* const wanted_residual = floats_of(target, residual_) + position * width;
    std::transform(wanted_residual, wanted_residual + width, floats_of(state, residual_) + position * width,
                   residual_errors_[row], std::minus());
  };
  for (int64_t done = 0; done < wanted;) {
    const int64_t count = std::min(wanted - done, kWaitingInputs - waiting_);
    parallel_for(algebra_.threads(), count, [&](int64_t index, int) {
      take(scattered_place(done + index, wanted, windows.count(), samples_seen_), waiting_ + index);
    });
    done += count;
    waiting_ += count;
    if (waiting_ == kWaitingInputs) sum_waiting_rows();
  }
}

// A few tokens, such as a text's first, have activations thousands of times the others', which later norms take away
// again. They are scaled down so that they do not drown the rest. Inputs that are not finite are left out.
void StatisticsCollector::weigh_waiting_rows() {
  constexpr double kMostTimesUsual = 16;
  const auto row_or_none = [](const Matrix& rows, int64_t row) {
    return rows.rows > 0 ? rows.row_range(row, row + 1) : View();
  };
  std::vector<double> squares(waiting_);
  parallel_for(algebra_.threads(), waiting_, [&](int64_t row, int) {
    squares[row] = square_of(inputs_.row(row));
    const double errors =
        square_of(row_or_none(input_errors_, row).row(0)) + square_of(row_or_none(residual_errors_, row).row(0));
    if (!std::isfinite(squares[row] + errors)) squares[row] = kInfinity;
  });
  std::vector<double> sorted = squares;
  std::ranges::sort(sorted);
  const double most = kMostTimesUsual * sorted[waiting_ * 9 / 10];
  for (int64_t row = 0; row < waiting_; ++row) {
    const bool is_finite = std::isfinite(squares[row]);
    inputs_seen_ += is_finite ? 1 : 0;
    if (is_finite && (squares[row] <= most || most == 0)) continue;
    const float factor = is_finite ? static_cast<float>(std::sqrt(most / squares[row])) : 0;
    for (const Matrix* rows : {&inputs_, &input_errors_, &residual_errors_}) scale_all(row_or_none(*rows, row), factor);
  }
}

void StatisticsCollector::add_drift(Layer& layer, const View& inputs_by_column) {
  const Matrix output_errors(layer.weights.rows, waiting_);
  if (residual_ != kAbsent) {
    algebra_.transpose(residual_errors_.row_range(0, waiting_), output_errors);
    // A row whose factor is nearly 0 would need enormous weights to have any effect.
    float largest = 0;
    for (int64_t row = 0; row < output_errors.rows; ++row)
      largest = std::max(largest, std::abs(layer.stored->row_factor(row)));
    for (int64_t row = 0; row < output_errors.rows; ++row) {
      const float factor = layer.stored->row_factor(row);
      scale_all(output_errors.row_range(row, row + 1), std::abs(factor) > 1e-4f * largest ? 1 / factor : 0);
    }
  }
  const int64_t rows = layer.weights.rows / groups_;
  for (int64_t group = 0; group < groups_; ++group) {
    const auto own_rows = [&](const View& view) { return view.row_range(group * rows, (group + 1) * rows); };
    const int64_t start = group * columns_;
    algebra_.add_product(own_rows(output_errors), own_rows(layer.weights),
                         input_errors_.row_range(0, waiting_).column_range(start, start + depth_));
    algebra_.add_product(own_rows(layer.drift[half_]), own_rows(output_errors),
                         inputs_by_column.row_range(start, start + columns_));
  }
}

void StatisticsCollector::sum_waiting_rows() {
  if (waiting_ == 0) return;
  weigh_waiting_rows();
  if (examples_.rows == 0) {
    examples_ = Matrix(std::min(kExampleCount, waiting_), inputs_.columns);
    for (int64_t row = 0; row < examples_.rows; ++row)
      std::ranges::copy(inputs_.row(scattered_place(row, examples_.rows, waiting_, 0)), examples_[row]);
  }
  const View by_column = {transposed_.data, transposed_.rows, waiting_, waiting_};
  algebra_.transpose(inputs_.row_range(0, waiting_), by_column);
  for (int64_t start = 0; start < by_column.rows; start += columns_)
    algebra_.add_gram(moments_.row_range(start, start + columns_), by_column.row_range(start, start + columns_));
  for (Layer& layer : layers_) {
    if (layer.weights.rows > 0) add_drift(layer, by_column);
  }
  waiting_ = 0;
}

StageStatistics StatisticsCollector::finish(Shrinkage shrinkage) {
  sum_waiting_rows();
  for (Matrix* done : {&inputs_, &input_errors_, &residual_errors_, &transposed_}) *done = Matrix();
  const float to_mean = 1 / static_cast<float>(std::max<int64_t>(inputs_seen_, 1));
  scale_all(moments_, to_mean);
  StageStatistics statistics = {.examples = std::move(examples_)};
  for (int64_t start = 0; start < moments_.rows; start += columns_) {
    statistics.weightings.push_back(
        Weighting::of(moments_.row_range(start, start + columns_), depth_, inputs_seen_, shrinkage, algebra_));
  }
  for (Layer& layer : layers_) {
    for (const Matrix& half : layer.drift) scale_all(half, to_mean);
    statistics.drifts.push_back(std::move(layer.drift));
  }
  moments_ = Matrix();
  layers_.clear();
  return statistics;
}

}  // namespace nybble::calibration
