// The inputs of experts that each have their own, as those after the activation do. Their second moments would not fit
// in memory together, so it keeps some of each one's inputs, and makes its statistics when they are wanted.
#pragma once

#include <vector>

#include "calibrate/statistics.h"

namespace nybble::calibration {

class ExpertInputs {
 public:
  // Whether the stage needs it. Experts that all read one input share that input's statistics, from every token.
  static bool suits(const Graph& graph, const Stage& stage);

  ExpertInputs(const Graph& graph, const Stage& stage, int64_t sample_count);

  void add(const State& state);
  // The fewer tokens reached the expert, the more these are those of plain rounding.
  StageStatistics statistics_of(size_t expert, Algebra& algebra) const;

 private:
  const Node& layer_;
  int64_t depth_;
  int64_t most_rows_;  // For each expert.
  int64_t samples_left_;
  std::vector<std::vector<float>> rows_;
  double square_ = 0;
  int64_t elements_ = 0;
};

}  // namespace nybble::calibration
