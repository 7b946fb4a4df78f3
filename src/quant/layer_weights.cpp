#include "quant/layer_weights.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"

namespace nybble {
namespace {

// A run of the rows of a matrix that may be stored transposed, which Weights can read where it lies.
struct RowRun {
  WeightShape whole;
  int64_t first = 0;
  bool is_transposed = false;
};

std::optional<RowRun> as_row_run(const Arrangement& arrangement, const WeightShape& shape) {
  std::span<const Rearrangement> steps = arrangement.steps();
  RowRun run = {shape};
  if (!steps.empty() && steps.back().sizes == Shape{shape.rows, shape.depth()}) {
    const Rearrangement& window = steps.back();
    run.whole.rows = window.shape[0];
    run.first = window.starts[0];
    const bool takes_whole_rows = window.steps == Shape{1, 1} && window.starts[1] == 0 &&
                                  window.shape[1] == shape.depth() && run.first >= 0 &&
                                  run.first + shape.rows <= run.whole.rows;
    if (!takes_whole_rows) return std::nullopt;
    steps = steps.first(steps.size() - 1);
  }
  if (steps.empty()) return run;
  run.is_transposed = steps.size() == 1 && steps[0].is_transpose() && shape.taps == 1 &&
                      steps[0].shape == Shape{shape.channels, run.whole.rows};
  return run.is_transposed ? std::optional(run) : std::nullopt;
}

// The matrix, if it is quantised already.
std::optional<Weights> coded_matrix(const WeightOrigin& origin, const WeightShape& shape) {
  const SourceTensor& tensor = *origin.tensor;
  if (origin.part != nullptr) return origin.part->weights;
  if (tensor.blocks == nullptr) return tensor.coded;
  const std::optional<RowRun> run = as_row_run(origin.arrangement, shape);
  if (!run || run->is_transposed || shape.taps != 1 || shape.channels != tensor.shape.back()) return std::nullopt;
  return Weights::from_blocks(*tensor.blocks, tensor.data.value(), run->whole).slice_rows(run->first, shape.rows);
}

Weights float_matrix(const WeightOrigin& origin, const WeightFormat& format) {
  Tensor values = origin.tensor->elements();
  if (values.dtype() != format.dtype) values = values.to(format.dtype);
  const std::optional<RowRun> run = as_row_run(origin.arrangement, format.shape);
  if (!run) return Weights::from_floats(origin.arrangement.apply(std::move(values)), format.shape);
  const auto view = run->is_transposed ? Weights::from_transposed_floats : Weights::from_floats;
  return view(std::move(values), run->whole).slice_rows(run->first, format.shape.rows);
}

}  // namespace

const QuantizedPart* find_part(const SourceTensor& tensor, const Arrangement& arrangement, const WeightShape& shape) {
  for (const QuantizedPart& part : tensor.parts) {
    if (part.weights.format.shape == shape && part.arrangement == arrangement) return &part;
  }
  // Another release may have reached the same matrix by other steps.
  for (const QuantizedPart& part : tensor.parts) {
    if (part.weights.format.shape != shape) continue;
    const Tensor saved = part.arrangement.places(element_count(tensor.shape));
    const Tensor wanted = arrangement.places(element_count(tensor.shape));
    if (std::ranges::equal(saved.values<int64_t>(), wanted.values<int64_t>())) return &part;
  }
  return nullptr;
}

Weights layer_weights(std::shared_ptr<SourceTensor> tensor, Arrangement arrangement, const WeightShape& shape,
                      DType float_type) {
  const QuantizedPart* part = find_part(*tensor, arrangement, shape);
  auto origin = std::make_shared<const WeightOrigin>(WeightOrigin{std::move(tensor), std::move(arrangement), part});
  const std::optional<Weights> coded = coded_matrix(*origin, shape);
  return {.format = coded ? coded->format : WeightFormat{.shape = shape, .dtype = float_type},
          .origin = std::move(origin)};
}

Weights fetch(const Weights& weights) {
  if (!weights.origin) return weights;
  Weights result = weights.format.is_coded() ? coded_matrix(*weights.origin, weights.format.shape).value()
                                             : float_matrix(*weights.origin, weights.format);
  if (!weights.row_factors.empty()) result.row_factors.resize(weights.row_factors.size(), 1.0f);
  for (size_t row = 0; row < weights.row_factors.size(); ++row) result.row_factors[row] *= weights.row_factors[row];
  return result;
}

MatrixKey matrix_key(const Weights& weights) {
  const auto [rows, taps, channels] = weights.format.shape;
  if (!weights.origin) return {reinterpret_cast<uintptr_t>(weights.data.data()), {}, rows, taps, channels};
  return {reinterpret_cast<uintptr_t>(weights.origin->tensor.get()), weights.origin->arrangement, rows, taps, channels};
}

}  // namespace nybble
