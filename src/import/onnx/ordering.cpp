// Operators that go through a tensor in order: running totals, the largest elements, and those that are not zero.
#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

template <bool Multiplies>
Values import_running_total(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims parts = AxisList(builder, {read_size(builder, call.input(1))}, builder.rank(x)).around(builder.shape(x));
  const auto in_direction = [&](ValueId value) {
    return call.flag("reverse") ? builder.add(Slice{{0, parts[1] - 1, 0}, {1, -1, 1}, parts}, {value}) : value;
  };
  ValueId y = builder.add(Cumulate{Multiplies}, {in_direction(builder.reshape(x, parts))});
  if (call.flag("exclusive")) {
    const ValueId of_nothing = builder.scalar(Multiplies ? 1 : 0, builder.dtype(x));
    y = builder.narrow(builder.add(Pad{Pad::Mode::constant, {0, 1, 0}, {0, 0, 0}}, {y, of_nothing}), 1, 0, parts[1]);
  }
  return {builder.reshape(in_direction(y), builder.shape(x))};
}

// The results are always sorted.
Values import_top_k(const Call& call) {
  Builder& builder = call.builder();
  const int64_t last = builder.rank(call.input(0)) - 1;
  const int64_t axis = resolve_axis(call.integer("axis", -1), last + 1);
  const ValueId x = builder.move_axis(call.input(0), axis, last);
  Dims shape = builder.shape(x);
  const Dim length = shape.back();
  const Dim rows = product(std::span(shape).first(last));
  shape.back() = call.has_input(1) ? read_size(builder, call.input(1)) : call.integer("k");

  const ValueId indices =
      builder.add(TopIndices{shape.back(), call.flag("largest", true)}, {builder.reshape(x, {rows, length})});
  const ValueId flat = add_coordinate(builder, positions(builder, rows, 0, 2).id(), length, indices);
  const ValueId values = builder.add(Gather{0}, {builder.reshape(x, {rows * length}), flat});
  const auto restored = [&](ValueId value) { return builder.move_axis(builder.reshape(value, shape), last, axis); };
  return {restored(values), restored(indices)};
}

Values import_non_zero(const Call& call) {
  Builder& builder = call.builder();
  Dims shape = builder.shape(call.input_as_stored(0));
  if (shape.empty()) shape = {1};
  Dims strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] = product(std::span(shape).subspan(axis + 1));
  const auto column_of = [&](const Dims& values) {
    return builder.sizes({values, {std::ssize(values), 1}, DType::int64});
  };
  const ValueId steps =
      builder.apply(Function::divide, {positions_of_non_zeros(builder, call.input(0)), column_of(strides)});
  const ValueId laps = builder.apply(Function::divide, {steps, column_of(shape)});
  return {builder.apply(Function::subtract, {steps, builder.apply(Function::multiply, {laps, column_of(shape)})})};
}

Values import_compress(const Call& call) {
  Builder& builder = call.builder();
  ValueId x = call.input_as_stored(0);
  if (call.find("axis", Attribute::Kind::i) == nullptr) x = builder.reshape(x, {product(builder.shape(x))});
  const int64_t axis = resolve_axis(call.integer("axis", 0), builder.rank(x));
  return {builder.add(Gather{axis}, {x, positions_of_non_zeros(builder, call.input(1))})};
}

}  // namespace

Operators ordering_operators() {
  return {
      {"Compress", import_compress},
      {"CumProd", import_running_total<true>},
      {"CumSum", import_running_total<false>},
      {"NonZero", import_non_zero},
      {"TopK", import_top_k},
  };
}

}  // namespace nybble::onnx
