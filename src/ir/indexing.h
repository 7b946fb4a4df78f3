// Where the operations that only move elements find them.
#pragma once

#include <optional>

#include "base/error.h"
#include "base/shape.h"
#include "ir/ops.h"

namespace nybble {

// Output element [i, j, ...] is input element offset + i * strides[0] + j * strides[1] + ...
struct StridedView {
  int64_t offset = 0;
  Shape strides;
};

// A Transpose, Slice or Expand whose Dims are constants, as a view of its dense input; nothing for other operations.
inline std::optional<StridedView> strided_view(const Op& op, const Shape& input, size_t output_rank) {
  const Shape dense = dense_strides(input);
  StridedView view;
  if (const auto* transpose = std::get_if<Transpose>(&op)) {
    for (const int64_t axis : transpose->order) view.strides.push_back(dense[axis]);
  } else if (const auto* slice = std::get_if<Slice>(&op)) {
    for (size_t axis = 0; axis < input.size(); ++axis) {
      view.offset += slice->starts[axis].value() * dense[axis];
      // A step that is never taken may be too large to multiply.
      view.strides.push_back(slice->sizes[axis].value() > 1 ? slice->steps[axis].value() * dense[axis] : 0);
    }
  } else if (std::holds_alternative<Expand>(op)) {
    view.strides = broadcast_strides(input, output_rank);
  } else {
    return std::nullopt;
  }
  return view;
}

// The coordinate in [0, size) that padding repeats at `position`; -1 where it takes the fill value.
inline int64_t pad_source(Pad::Mode mode, int64_t position, int64_t size) {
  if (position >= 0 && position < size) return position;
  const auto wrapped = [position](int64_t period) { return (position % period + period) % period; };
  switch (mode) {
    case Pad::Mode::constant: return -1;
    case Pad::Mode::edge: return position < 0 ? 0 : size - 1;
    case Pad::Mode::wrap: return wrapped(size);
    case Pad::Mode::reflect: break;
  }
  if (size == 1) return 0;
  if (position > -size && position < 2 * size - 1) return position < 0 ? -position : 2 * size - 2 - position;
  const int64_t phase = wrapped(2 * size - 2);
  return phase < size ? phase : 2 * size - 2 - phase;
}

// The row that a Lookup's index names.
inline int64_t checked_row(int64_t index, int64_t rows) {
  if (index < 0 || index >= rows)
    fail("the index {} is outside a table of {} rows. Check the values of the model's inputs.", index, rows);
  return index;
}

// The position that a Gather's index names on an axis of `size`.
inline int64_t gather_position(int64_t index, int64_t size) {
  if (index < -size || index >= size) {
    fail("the index {} is outside an axis of size {}. Check the values of the model's inputs.", index, size);
  }
  return index < 0 ? index + size : index;
}

}  // namespace nybble
