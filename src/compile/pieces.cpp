#include "compile/pieces.h"

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"
#include "base/shape.h"
#include "plan/device_error.h"

namespace nybble {
namespace {

constexpr int64_t kWhole = -1;
constexpr size_t kMostPieces = 4096;

// For one axis of the output, the axis of each input that runs along with it. Nothing if the outputs along it depend on
// each other's inputs, but for a window's overlap.
class AxisFollower {
 public:
  using Axes = std::optional<Shape>;

  AxisFollower(const Problem& problem, int64_t axis)
      : problem_(problem), axis_(axis), rank_(std::ssize(problem.outputs[0].shape)) {}

  Axes operator()(const Elementwise& /*op*/) const { return broadcast(); }
  Axes operator()(const Cast& /*op*/) const { return broadcast(); }
  Axes operator()(const Expand& /*op*/) const { return broadcast(); }
  Axes operator()(const Transpose& op) const { return Shape{op.order[axis_]}; }
  Axes operator()(const Concat& op) const { return only_if(axis_ != op.axis, broadcast()); }
  Axes operator()(const Softmax& /*op*/) const { return only_if(!is_last(), first_alone()); }
  Axes operator()(const Norm& /*op*/) const { return only_if(!is_last(), first_alone()); }
  Axes operator()(const Lookup& /*op*/) const { return only_if(!is_last(), first_alone()); }
  Axes operator()(const Pool& /*op*/) const { return first_alone(); }
  Axes operator()(const Reduce& /*op*/) const { return first_alone(); }  // A reduced axis has size 1, and is never cut.
  Axes operator()(const Pad& /*op*/) const { return only_if(keeps_axis(), first_alone()); }
  Axes operator()(const Slice& op) const {
    return only_if(keeps_axis() && op.steps[axis_].value() == 1, first_alone());
  }
  Axes operator()(const Attention& /*op*/) const { return only_if(axis_ == 0, Shape(problem_.inputs.size(), 0)); }

  Axes operator()(const Gather& op) const {
    const int64_t index_rank = std::ssize(problem_.inputs[1].shape);
    if (axis_ < op.axis) return Shape{axis_, kWhole};
    return axis_ < op.axis + index_rank ? Shape{kWhole, axis_ - op.axis} : Shape{axis_ - index_rank + 1, kWhole};
  }

  Axes operator()(const MatMul& /*op*/) const {
    Shape axes = broadcast();
    if (axis_ >= rank_ - 2) axes[is_last() ? 0 : 1] = kWhole;
    return axes;
  }

  Axes operator()(const Conv& /*op*/) const {
    Shape axes = first_alone();
    for (const size_t input : {Conv::kResidual, Conv::kGate}) {
      if (problem_.has_input(input)) axes[input] = axis_;
    }
    return only_if(!is_last(), axes);
  }

  Axes operator()(const Route& /*op*/) const { return only_if(axis_ == 0, Shape{0, 0}); }
  Axes operator()(const Experts& /*op*/) const { return only_if(axis_ == 0, Shape{0, kWhole, kWhole, 0}); }

  template <class Other>
  Axes operator()(const Other& /*op*/) const {
    return std::nullopt;
  }

 private:
  static Axes only_if(bool holds, Shape axes) { return holds ? Axes(std::move(axes)) : std::nullopt; }
  bool is_last() const { return axis_ == rank_ - 1; }
  bool keeps_axis() const { return problem_.inputs[0].shape[axis_] == problem_.outputs[0].shape[axis_]; }

  Shape first_alone() const {
    Shape axes(problem_.inputs.size(), kWhole);
    axes[0] = axis_;
    return axes;
  }

  Shape broadcast() const {
    Shape axes;
    for (const Operand& input : problem_.inputs) {
      const int64_t own = axis_ - rank_ + std::ssize(input.shape);
      axes.push_back(own >= 0 && input.shape[own] != 1 ? own : kWhole);
    }
    return axes;
  }

  const Problem& problem_;
  int64_t axis_;
  int64_t rank_;
};

void keep_range(Operand& operand, Shape& start, int64_t axis, int64_t first, int64_t end) {
  if (!operand.present || axis == kWhole) return;
  start[axis] += first;
  operand.shape[axis] = end - first;
  operand.size = element_count(operand.shape);
}

Window* window_of(Op& op) {
  if (auto* conv = std::get_if<Conv>(&op)) return &conv->window;
  auto* pool = std::get_if<Pool>(&op);
  return pool != nullptr ? &pool->window : nullptr;
}

// The part of a piece that makes its outputs from `first` to `end` along an axis.
Piece part_of(Piece piece, int64_t axis, const Shape& input_axes, int64_t first, int64_t end) {
  Problem& problem = piece.problem;
  int64_t x_first = first;
  int64_t x_end = end;
  if (Window* window = window_of(problem.op); window != nullptr && axis >= 1 && axis <= std::ssize(window->kernel)) {
    const size_t spatial = axis - 1;
    const int64_t from = first * window->strides[spatial] - window->before[spatial].value();
    const int64_t to = from + (end - first - 1) * window->strides[spatial] + window->extent(spatial);
    x_first = std::clamp<int64_t>(from, 0, problem.inputs[0].shape[axis]);
    x_end = std::clamp(to, x_first, problem.inputs[0].shape[axis]);
    window->before[spatial] = x_first - from;
    window->after[spatial] = std::clamp<int64_t>(to - x_end, 0, window->after[spatial].value());
  }
  for (size_t i = 0; i < problem.inputs.size(); ++i)
    keep_range(problem.inputs[i], piece.input_starts[i], input_axes[i], i == 0 ? x_first : first, i == 0 ? x_end : end);
  for (size_t i = 0; i < problem.outputs.size(); ++i)
    keep_range(problem.outputs[i], piece.output_starts[i], axis, first, end);
  return piece;
}

Shape operand_bytes(const Problem& problem) {
  Shape bytes;
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    if (i != kWeightsInput || !problem.weights)
      bytes.push_back(problem.inputs[i].size * problem.inputs[i].element_bytes());
  }
  for (const Operand& output : problem.outputs) bytes.push_back(output.size * output.element_bytes());
  return bytes;
}

// By how much the operands are over the limit, in all.
int64_t excess_bytes(const Problem& problem, int64_t limit) {
  int64_t excess = 0;
  for (const int64_t bytes : operand_bytes(problem)) excess += std::max<int64_t>(bytes - limit, 0);
  return excess;
}

// Halves along the outermost axis that helps, since that keeps the transfers' runs long.
bool add_pieces(const Piece& piece, int64_t limit, std::vector<Piece>& pieces) {
  const int64_t excess = excess_bytes(piece.problem, limit);
  if (excess == 0) {
    pieces.push_back(piece);
    return pieces.size() <= kMostPieces;
  }
  const Shape& shape = piece.problem.outputs[0].shape;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<Shape> axes = std::visit(AxisFollower(piece.problem, axis), piece.problem.op);
    if (shape[axis] < 2 || !axes) continue;
    const Piece low = part_of(piece, axis, *axes, 0, shape[axis] / 2);
    const Piece high = part_of(piece, axis, *axes, shape[axis] / 2, shape[axis]);
    if (std::max(excess_bytes(low.problem, limit), excess_bytes(high.problem, limit)) < excess)
      return add_pieces(low, limit, pieces) && add_pieces(high, limit, pieces);
  }
  return false;
}

}  // namespace

int64_t largest_operand_bytes(const Problem& problem) { return std::ranges::max(operand_bytes(problem)); }

std::vector<Piece> cut_into_pieces(const Problem& problem, int64_t largest_bytes) {
  Piece whole = {problem};
  for (const Operand& input : problem.inputs) whole.input_starts.emplace_back(input.shape.size());
  for (const Operand& output : problem.outputs) whole.output_starts.emplace_back(output.shape.size());
  std::vector<Piece> pieces;
  if (add_pieces(whole, largest_bytes, pieces)) return pieces;
  throw DeviceError(fmt::format("it has a tensor of {} that cannot be split, and the device takes at most {} in one",
                                bytes_text(largest_operand_bytes(problem)), bytes_text(largest_bytes)));
}

}  // namespace nybble
