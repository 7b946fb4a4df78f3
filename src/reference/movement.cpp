// Operations that only move or list elements.
#include "reference/operations.h"

namespace nybble::reference {

void run(const Reshape& /*op*/, const Call& call) {
  for (int64_t i = 0; i < call.outputs[0].size; ++i) call.outputs[0].copy(i, call.inputs[0], i);
}

void run(const StridedView& view, const Call& call) {
  const Output& y = call.outputs[0];
  for_each_position(y.shape, [&](int64_t index, const Shape& position) {
    y.copy(index, call.inputs[0], view.offset + offset_of(position, view.strides));
  });
}

void run(const Concat& op, const Call& call) {
  const Output& y = call.outputs[0];
  const Shape strides = dense_strides(y.shape);
  int64_t start = 0;
  for (const Input& part : call.inputs) {
    for_each_position(part.shape, [&](int64_t index, const Shape& position) {
      y.copy(start * strides[op.axis] + offset_of(position, strides), part, index);
    });
    start += part.shape[op.axis];
  }
}

void run(const Pad& op, const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  const Shape strides = dense_strides(x.shape);
  for_each_position(y.shape, [&](int64_t index, const Shape& position) {
    Shape source(position.size());
    bool inside = true;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      source[axis] = pad_source(op.mode, position[axis] - op.before[axis].value(), x.shape[axis]);
      inside = inside && source[axis] >= 0;
    }
    if (inside) {
      y.copy(index, x, offset_of(source, strides));
    } else if (const Input* fill = call.optional(1)) {
      y.copy(index, *fill, 0);
    } else {
      y.set_integer(index, 0);
    }
  });
}

void run(const Gather& op, const Call& call) {
  const Input& table = call.inputs[0];
  const Input& indices = call.inputs[1];
  const int64_t length = table.shape[op.axis];
  const int64_t inner = table.span_size(op.axis + 1, table.shape.size());
  for_each_position({table.span_size(0, op.axis), indices.size, inner}, [&](int64_t index, const Shape& position) {
    const int64_t row = gather_position(indices.integer(position[1]), length);
    call.outputs[0].copy(index, table, (position[0] * length + row) * inner + position[2]);
  });
}

void run(const Lookup& /*op*/, const Call& call) {
  const Input& indices = call.inputs[Lookup::kIndices];
  const Input& table = call.inputs[Lookup::kWeights];
  const int64_t width = table.shape[1];
  for (int64_t index = 0; index < indices.size; ++index) {
    const int64_t row = checked_row(indices.integer(index), table.shape[0]);
    for (int64_t i = 0; i < width; ++i) call.outputs[0].copy(index * width + i, table, row * width + i);
  }
}

void run(const Iota& op, const Call& call) {
  for (int64_t i = 0; i < op.count.value(); ++i) call.outputs[0].set_integer(i, i);
}

void run(const Sizes& op, const Call& call) {
  for (int64_t i = 0; i < std::ssize(op.values); ++i) call.outputs[0].set_integer(i, op.values[i].value());
}

void run(const Blend& op, const Call& call) {
  const Input& table = call.inputs[Blend::kTable];
  const Input& indices = call.inputs[Blend::kIndices];
  const Shape strides = dense_strides(table.shape);
  for_each_position(call.outputs[0].shape, [&](int64_t index, Shape position) {
    const int64_t entry = position[op.axis];
    double sum = 0;
    for (int64_t tap = entry; tap < indices.size; tap += indices.shape[1]) {
      position[op.axis] = checked_row(indices.integer(tap), table.shape[op.axis]);
      sum += call.inputs[Blend::kWeights].real(tap) * table.real(offset_of(position, strides));
    }
    call.outputs[0].set_real(index, sum);
  });
}

}  // namespace nybble::reference
