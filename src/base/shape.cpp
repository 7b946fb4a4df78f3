#include "base/shape.h"

#include <fmt/format.h>

#include "base/error.h"

namespace nybble {

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative dimension. Every size must be 0 or more.", shape_text(shape));
    if (size == 0) {
      empty = true;
    } else if (size > kMostElements / count) {
      fail("the shape {} has more than 2^48 elements. Check that the sizes are right.", shape_text(shape));
    } else {
      count *= size;
    }
  }
  return empty ? 0 : count;
}

Shape dense_strides(std::span<const int64_t> shape) {
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Shape broadcast_strides(std::span<const int64_t> shape, size_t rank) {
  NYBBLE_ASSERT(shape.size() <= rank);
  Shape strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

std::string shape_text(std::span<const int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace nybble
