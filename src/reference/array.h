// The reference reads and writes any dtype through double and int64, one element at a time.
#pragma once

#include <cstring>

#include "base/elements.h"
#include "base/function_ref.h"
#include "base/shape.h"
#include "plan/backend.h"

namespace nybble::reference {

template <class Byte>
struct Array : Operand {
  Byte* data = nullptr;

  double real(int64_t index) const { return load_double(dtype, data, index); }
  int64_t integer(int64_t index) const { return load_integer(dtype, data, index); }
  void set_real(int64_t index, double value) const { store_double(dtype, data, index, value); }
  void set_integer(int64_t index, int64_t value) const { store_integer(dtype, data, index, value); }

  void copy(int64_t index, const Array<const std::byte>& source, int64_t source_index) const {
    std::memcpy(data + index * element_bytes(), source.data + source_index * element_bytes(), element_bytes());
  }
};

using Input = Array<const std::byte>;
using Output = Array<std::byte>;

struct Call {
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::span<const KvCache* const> caches;

  // Null when absent.
  const Input* optional(size_t index) const {
    return index < inputs.size() && inputs[index].present ? &inputs[index] : nullptr;
  }
};

// Visits each element of `shape` in row-major order.
inline void for_each_position(const Shape& shape, FunctionRef<void(int64_t index, const Shape& position)> visit) {
  Shape position(shape.size());
  const int64_t count = element_count(shape);
  for (int64_t index = 0; index < count; ++index) {
    visit(index, position);
    for (size_t axis = shape.size(); axis-- > 0 && ++position[axis] == shape[axis];) position[axis] = 0;
  }
}

inline int64_t offset_of(const Shape& position, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < position.size(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

}  // namespace nybble::reference
