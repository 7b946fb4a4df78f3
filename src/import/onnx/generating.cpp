// Operators whose elements follow from their positions: one-hot rows, diagonals and signal windows.
#include <numbers>

#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

// An index outside the depth gives a row with nothing on.
Values import_one_hot(const Call& call) {
  Builder& builder = call.builder();
  const Dim depth = read_size(builder, call.input(1));
  Dims shape = builder.shape(call.input(0));
  const int64_t axis = resolve_axis(call.integer("axis", -1), std::ssize(shape) + 1);
  shape.insert(shape.begin() + axis, 1);
  ValueId indices = builder.reshape(builder.cast(call.input(0), DType::int64), shape);
  const ValueId from_end = builder.apply(Function::add, {indices, size_value(builder, depth)});
  indices = builder.apply(Function::select, {with_scalar(builder, Function::less, indices, 0), from_end, indices});
  const ValueId is_on =
      builder.apply(Function::equal, {indices, positions(builder, depth, axis, std::ssize(shape)).id()});
  const ValueId values = builder.reshape(call.input(2), {2});
  return {builder.apply(Function::select, {is_on, builder.narrow(values, 0, 1, 1), builder.narrow(values, 0, 0, 1)})};
}

// Before opset 13, all the axes from the node's on count as one.
Values import_hardmax(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  Dims shape = builder.shape(x);
  const int64_t axis = resolve_axis(call.integer("axis", call.opset() < 13 ? 1 : -1), std::ssize(shape));
  if (call.opset() < 13) {
    shape[axis] = product(std::span(shape).subspan(axis));
    shape.resize(axis + 1);
  }
  const ValueId largest = builder.add(Reduce{Reduce::Kind::first_argmax, axis}, {builder.reshape(x, shape)});
  const ValueId is_on =
      builder.apply(Function::equal, {largest, positions(builder, shape[axis], axis, std::ssize(shape)).id()});
  return {builder.reshape(builder.cast(is_on, builder.dtype(x)), builder.shape(x))};
}

Values import_eye_like(const Call& call) {
  Builder& builder = call.builder();
  const Type type = builder.type(call.input_as_stored(0));
  if (type.rank() != 2) fail("its input {} is not a matrix.", dims_text(type.shape));
  const ValueId diagonal = builder.apply(
      Function::subtract, {positions(builder, type.shape[1], 1, 2).id(), positions(builder, type.shape[0], 0, 2).id()});
  const ValueId is_on = builder.apply(Function::equal, {diagonal, size_value(builder, call.integer("k", 0))});
  return {builder.cast(is_on, call.dtype("dtype", type.dtype))};
}

// The sum of coefficients[i] * cos(i * angle), where the angle makes one turn.
Values cosine_window(const Call& call, const std::vector<double>& coefficients) {
  Builder& builder = call.builder();
  const DType dtype = call.dtype("output_datatype", DType::float32);
  const DType working = dtype == DType::float64 ? dtype : DType::float32;
  const Dim size = read_size(builder, call.input(0));
  const ValueId period = builder.cast(size_value(builder, call.flag("periodic", true) ? size : size - 1), working);
  const ValueId turns =
      builder.apply(Function::divide, {builder.cast(positions(builder, size, 0, 1).id(), working), period});
  ValueId sum = builder.scalar(coefficients[0], working);
  for (size_t i = 1; i < coefficients.size(); ++i) {
    const ValueId angles =
        with_scalar(builder, Function::multiply, turns, 2 * std::numbers::pi * static_cast<double>(i));
    sum = builder.apply(Function::add, {sum, with_scalar(builder, Function::multiply,
                                                         builder.apply(Function::cos, {angles}), coefficients[i])});
  }
  return {builder.cast(sum, dtype)};
}

}  // namespace

Operators generating_operators() {
  return {
      {"BlackmanWindow", [](const Call& call) { return cosine_window(call, {0.42, -0.5, 0.08}); }},
      {"EyeLike", import_eye_like},
      {"HammingWindow", [](const Call& call) { return cosine_window(call, {25.0 / 46, -21.0 / 46}); }},
      {"HannWindow", [](const Call& call) { return cosine_window(call, {0.5, -0.5}); }},
      {"Hardmax", import_hardmax},
      {"OneHot", import_one_hot},
  };
}

}  // namespace nybble::onnx
