// What a stage's layers are given, summed over samples. An *input* is one window of a convolution, or one row of a
// linear layer.
#pragma once

#include <array>
#include <vector>

#include "calibrate/block_plan.h"
#include "calibrate/weighting.h"

namespace nybble::calibration {

struct StageStatistics {
  // One for each of the layers' groups of channels.
  std::vector<Weighting> weightings;
  // A few inputs, one in each row, with each group's columns in turn.
  Matrix examples;
  // For each layer, as `undo_drift` takes it. They are empty where it was not tracked.
  std::vector<std::array<Matrix, 2>> drifts;

  // For a matrix whose inputs are unknown.
  static StageStatistics blind(const WeightShape& shape);
};

// The values that `StatisticsCollector::add` needs.
std::vector<ValueId> values_seen_by(const Graph& graph, const Stage& stage);

class StatisticsCollector {
 public:
  // If `tracks_drift`, it also learns how far the layers' outputs have moved from the exact model's.
  StatisticsCollector(const Graph& graph, const Stage& stage, int64_t sample_count, bool tracks_drift,
                      Algebra& algebra);

  // Takes the samples in order. `exact` is the same sample in the exact model.
  void add(const State& state, const State& exact);
  StageStatistics finish(Shrinkage shrinkage);

 private:
  struct Layer {
    const Weights* stored;
    Matrix weights;
    std::array<Matrix, 2> drift;
  };

  // The groups' windows in a row of inputs.
  View windows_in(const Matrix& rows, int64_t row) const { return {rows[row], groups_, depth_, columns_}; }
  void weigh_waiting_rows();
  void add_drift(Layer& layer, const View& inputs_by_column);
  void sum_waiting_rows();

  const Node& first_;
  int64_t groups_;
  int64_t depth_;
  int64_t columns_;  // Of one group, with the bias's.
  ValueId residual_;
  int64_t sample_count_;
  Algebra& algebra_;

  int64_t samples_seen_ = 0;
  int64_t inputs_seen_ = 0;
  int half_ = 0;
  Matrix moments_;  // Each group's, one below another.
  std::vector<Layer> layers_;
  Matrix examples_;

  // Inputs that wait to be summed, and how far they and their residuals fall short of the exact ones.
  int64_t waiting_ = 0;
  Matrix inputs_;
  Matrix input_errors_;
  Matrix residual_errors_;
  Matrix transposed_;
};

}  // namespace nybble::calibration
