#include "quant/layer_weights.h"

#include <algorithm>
#include <optional>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "quant/row_run.h"

namespace nybble {
namespace {

// Nothing unless the matrix is whole rows of the tensor, at even steps.
std::optional<RowRange> as_row_range(const WeightOrigin& origin, const WeightShape& shape) {
  const std::vector<Rearrangement>& steps = origin.arrangement.steps();
  if (shape.taps != 1 || shape.channels != origin.tensor->shape.back() || steps.size() > 1) return std::nullopt;
  if (steps.empty()) return RowRange{0, 1, shape.rows};
  const Rearrangement& window = steps[0];
  if (window.sizes != Shape{shape.rows, shape.channels} || window.shape[1] != shape.channels) return std::nullopt;
  const RowRange rows = {window.starts[0], window.steps[0], shape.rows};
  const bool is_inside =
      rows.first >= 0 && rows.step > 0 && rows.first + (rows.count - 1) * rows.step < window.shape[0];
  return is_inside && window.starts[1] == 0 && window.steps[1] == 1 ? std::optional(rows) : std::nullopt;
}

// The matrix, if it is quantised already.
std::optional<Weights> coded_matrix(const WeightOrigin& origin, const WeightShape& shape) {
  const SourceTensor& tensor = *origin.tensor;
  if (origin.part != nullptr) return origin.part->weights;
  if (tensor.levelled) return matrix_of(*tensor.levelled, origin.arrangement, shape);
  if (tensor.blocks == nullptr && !tensor.coded_rows) return tensor.coded;
  const std::optional<RowRange> rows = as_row_range(origin, shape);
  if (rows && tensor.coded_rows) return tensor.coded_rows->read(*rows);
  if (!rows || rows->step != 1) return std::nullopt;
  const int64_t row_bytes = shape.channels / tensor.blocks->weights * tensor.blocks->bytes;
  return Weights::from_blocks(*tensor.blocks,
                              byte_view(tensor.data.value(), rows->first * row_bytes, shape.rows * row_bytes), shape);
}

std::optional<WeightFormat> coded_format_of(const WeightOrigin& origin, const WeightShape& shape) {
  const SourceTensor& tensor = *origin.tensor;
  if (origin.part == nullptr && tensor.levelled) return matrix_format(*tensor.levelled, origin.arrangement, shape);
  if (origin.part == nullptr && tensor.coded_rows) {
    const WeightFormat& whole = tensor.coded_rows->format;
    return as_row_range(origin, shape) ? std::optional(WeightFormat{shape, whole.code, whole.scale}) : std::nullopt;
  }
  const std::optional<Weights> coded = coded_matrix(origin, shape);
  return coded ? std::optional(coded->format) : std::nullopt;
}

Weights float_matrix(const WeightOrigin& origin, const WeightFormat& format) {
  Tensor values = origin.tensor->elements();
  if (values.dtype() != format.code.dtype) values = values.to(format.code.dtype);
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
  return {.format = coded_format_of(*origin, shape).value_or(WeightFormat{shape, WeightCode::floats(float_type)}),
          .origin = std::move(origin)};
}

Weights fetch(const Weights& weights) {
  if (!weights.origin) return weights;
  Weights result = weights.format.is_coded() ? coded_matrix(*weights.origin, weights.format.shape).value()
                                             : float_matrix(*weights.origin, weights.format);
  result.importance = weights.importance;
  if (!weights.row_factors.empty()) result.row_factors.resize(weights.row_factors.size(), 1.0f);
  for (size_t row = 0; row < weights.row_factors.size(); ++row) result.row_factors[row] *= weights.row_factors[row];
  return result;
}

MatrixKey matrix_key(const Weights& weights) {
  const auto [rows, taps, channels] = weights.format.shape;
  if (!weights.stack.empty()) return matrix_key(weights.stack.front());
  if (!weights.origin) return {reinterpret_cast<uintptr_t>(weights.data.data()), {}, rows, taps, channels};
  return {reinterpret_cast<uintptr_t>(weights.origin->tensor.get()), weights.origin->arrangement, rows, taps, channels};
}

}  // namespace nybble
