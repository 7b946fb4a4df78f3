#include "cpu/kernels/conv_epilogue.h"

#include "base/memory.h"
#include "base/shape.h"

namespace nybble::cpu {
namespace {

template <class T>
const T* shifted(const T* optional, int64_t offset) {
  return optional != nullptr ? optional + offset : nullptr;
}

}  // namespace

ConvEpilogue::ConvEpilogue(const Problem& problem, const Target& target)
    : routines_(target.routines),
      activation_(std::get<Conv>(problem.op).activation),
      grids_(std::get<Conv>(problem.op).requantization),
      outputs_(problem.outputs[0].shape.back()),
      has_factors_(problem.weights.has_value()) {}

Destination ConvEpilogue::destination(const Arguments& arguments, int64_t row, int64_t column, int64_t columns) const {
  const int64_t first = row * outputs_ + column;
  Destination to = into_buffer(arguments, nullptr, outputs_, column, columns);
  if (grids_.gives_codes) {
    to.codes = arguments.outputs[0] + first;
  } else {
    to.y = arguments.output<float>() + first;
  }
  if (grids_.residual.unit != 0) {
    to.residual_codes = shifted(arguments.input<std::byte>(Conv::kResidual), first);
  } else {
    to.residual = shifted(arguments.input<float>(Conv::kResidual), first);
  }
  return to;
}

Destination ConvEpilogue::into_buffer(const Arguments& arguments, float* buffer, int64_t stride, int64_t column,
                                      int64_t columns) const {
  const Elementwise& clamp = activation_.function == Function::clamp ? activation_ : kNoActivation;
  return {.y = buffer,
          .stride = stride,
          .columns = columns,
          .factors = has_factors_ ? arguments.input<float>(Conv::kWeights) + column : nullptr,
          .bias = shifted(arguments.input<float>(Conv::kBias), column),
          .low = clamp.alpha,
          .high = clamp.beta,
          .grids = grids_.output.unit != 0 ? &grids_ : nullptr};
}

void ConvEpilogue::activate(const Arguments& arguments, const Destination& written, int64_t rows,
                            int64_t column) const {
  if (activation_.function == Function::clamp && arguments.input<float>(Conv::kGate) == nullptr) return;
  Runs runs = {.rows = rows,
               .count = written.columns,
               .y = written.y,
               .y_stride = written.stride,
               .a = written.y,
               .a_stride = written.stride};
  if (activation_.function == Function::prelu) {
    runs.b = arguments.input<float>(Conv::kSlopes) + column;
  } else if (written.columns == outputs_ && written.stride == outputs_) {
    runs.count *= std::exchange(runs.rows, 1);
  }
  if (activation_.function != Function::clamp) routines_.rows.elementwise(activation_, runs);
  if (const auto* const gate = arguments.input<float>(Conv::kGate)) {
    runs.b = gate + (written.y - arguments.output<float>());
    runs.b_stride = outputs_;
    routines_.rows.elementwise({Function::multiply}, runs);
  }
}

int64_t panels_offset(int64_t outputs) { return round_up(outputs * int64_t{sizeof(float)}, kAlignment); }

Tensor allocate_packed(const Weights& weights, int64_t panel_bytes) {
  const int64_t outputs = weights.format.shape.rows;
  Tensor memory = Tensor::zeros(DType::uint8, {panels_offset(outputs) + panel_bytes});
  auto* factors = reinterpret_cast<float*>(memory.mutable_data());
  for (int64_t row = 0; row < outputs; ++row) factors[row] = weights.row_factor(row);
  return memory;
}

}  // namespace nybble::cpu
