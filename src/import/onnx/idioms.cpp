#include "import/onnx/idioms.h"

#include "base/elements.h"
#include "import/term.h"

namespace nybble::onnx {

ValueId with_scalar(Builder& builder, Function function, ValueId x, double scalar) {
  return builder.apply(function, {x, builder.scalar(scalar, builder.dtype(x))});
}

std::optional<double> constant_scalar(Builder& builder, ValueId value) {
  if (product(builder.shape(value)) != 1) return std::nullopt;
  const std::optional<Tensor> tensor = builder.constant_of(value);
  return tensor ? std::optional(to_vector<double>(*tensor)[0]) : std::nullopt;
}

ValueId checked_indices(Builder& builder, ValueId indices, const Dim& size) {
  return builder.add(Gather{0}, {builder.add(Iota{size}, {}), indices});
}

ValueId add_coordinate(Builder& builder, ValueId flat, const Dim& size, ValueId index) {
  if (flat == kAbsent) return index;
  return builder.apply(Function::add, {builder.apply(Function::multiply, {flat, size_value(builder, size)}), index});
}

ValueId positions_of_non_zeros(Builder& builder, ValueId x) {
  const Term holds = Term(builder, x).cast(DType::boolean).flatten().with_axis(0);
  const Dim size = holds.length(1);
  const DType counter = size.is_constant() && size.value() <= INT32_MAX ? DType::int32 : DType::int64;
  const Dim count = read_size(builder, holds.cast(counter).reduce(Reduce::Kind::sum, 1).id());
  return holds.apply(TopIndices{min(max(count, Dim(0)), size)}).flatten().id();
}

// Layers take one matrix on the right, so a batch of one is dropped, and a constant on the left changes sides.
ValueId multiply_matrices(Builder& builder, ValueId a, ValueId b) {
  if (const Dims shape = builder.shape(b); shape.size() > 2 && builder.rank(a) >= builder.rank(b)) {
    const Dims matrix(shape.end() - 2, shape.end());
    if (product(std::span(shape).first(shape.size() - 2)) == 1) b = builder.reshape(b, matrix);
  }
  const std::vector<Value>& values = builder.graph().values;
  const bool swaps = values[a].is_foldable && !values[b].is_foldable && builder.rank(a) == 2 && builder.rank(b) >= 2;
  if (!swaps) return builder.add(MatMul{}, {a, b});
  const auto transposed = [&](ValueId x) { return builder.move_axis(x, builder.rank(x) - 1, builder.rank(x) - 2); };
  return transposed(builder.add(MatMul{}, {transposed(b), transposed(a)}));
}

ValueId size_value(Builder& builder, const Dim& size) { return builder.sizes({{size}, {}, DType::int64}); }

Dim read_size(Builder& builder, ValueId value) { return builder.read_sizes(builder.reshape(value, {1}))[0]; }

}  // namespace nybble::onnx
