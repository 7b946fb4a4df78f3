#include "calibrate/expert_inputs.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"

namespace nybble::calibration {
namespace {

constexpr int64_t kExpertInputBytes = 256 << 20;
// An expert counts as having also seen this many inputs of the layer's mean size, with no pattern.
constexpr float kPlainInputs = 8;

}  // namespace

bool ExpertInputs::suits(const Graph& graph, const Stage& stage) {
  const Node& first = graph.nodes[stage.nodes.front()];
  return std::holds_alternative<Experts>(first.op) && graph.shape(first.inputs[Experts::kX])[1] != Dim(1);
}

ExpertInputs::ExpertInputs(const Graph& graph, const Stage& stage, int64_t sample_count)
    : layer_(graph.nodes[stage.nodes.front()]),
      depth_(graph.weights_of(layer_)->format.shape.depth()),
      most_rows_(divide_up(kExpertInputBytes / int64_t{sizeof(float)}, std::get<Experts>(layer_.op).experts * depth_)),
      samples_left_(sample_count),
      rows_(std::get<Experts>(layer_.op).experts) {}

void ExpertInputs::add(const State& state) {
  const std::span<const float> x = state.values.at(layer_.inputs[Experts::kX]).values<float>();
  const std::span<const int32_t> choices = state.values.at(layer_.inputs[Experts::kChoices]).values<int32_t>();
  // A popular expert's room is shared among the samples.
  std::vector<int64_t> room(rows_.size());
  std::ranges::transform(rows_, room.begin(), [&](const std::vector<float>& rows) {
    return divide_up(most_rows_ - std::ssize(rows) / depth_, samples_left_);
  });
  --samples_left_;
  for (size_t index = choices.size(); index-- > 0;) {
    const std::span<const float> row = x.subspan(index * depth_, depth_);
    double square = 0;
    for (const double value : row) square += value * value;
    if (!std::isfinite(square) || room.at(choices[index])-- <= 0) continue;
    rows_[choices[index]].insert(rows_[choices[index]].end(), row.begin(), row.end());
    square_ += square;
    elements_ += depth_;
  }
}

StageStatistics ExpertInputs::statistics_of(size_t expert, Algebra& algebra) const {
  const int64_t count = std::ssize(rows_[expert]) / depth_;
  const Matrix rows(count, depth_);
  std::ranges::copy(rows_[expert], rows.data);
  const Matrix by_column(depth_, count);
  algebra.transpose(rows, by_column);
  const Matrix moments(depth_, depth_);
  algebra.add_gram(moments, by_column);
  const auto mean_square = static_cast<float>(square_ / static_cast<double>(std::max<int64_t>(elements_, 1)));
  for (int64_t row = 0; row < depth_; ++row) {
    moments[row][row] += kPlainInputs * mean_square;
    for (float& moment : moments.row(row)) moment /= static_cast<float>(count) + kPlainInputs;
  }
  StageStatistics statistics;
  statistics.weightings.push_back(Weighting::of(moments, depth_, count + 1, {.is_of_text = true}, algebra));
  return statistics;
}

}  // namespace nybble::calibration
