// Element access by run-time dtype. No address needs to be aligned: mapped files promise no alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "nybble/tensor.h"

namespace nybble {

constexpr bool is_float(DType dtype) {
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16 || dtype == DType::float64;
}

constexpr bool is_half_width_float(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

template <class T>
T load_unaligned(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void store_unaligned(void* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

// Floats round to nearest. As integers they truncate and saturate, with NaN as 0. Integers wrap. Booleans are != 0.
void convert_elements(DType from, const void* source, DType to, void* target, int64_t count);

double load_double(DType dtype, const void* elements, int64_t index);
int64_t load_integer(DType dtype, const void* elements, int64_t index);
void store_double(DType dtype, void* elements, int64_t index, double value);
void store_integer(DType dtype, void* elements, int64_t index, int64_t value);

// A tensor's elements, converted to T.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(static_cast<size_t>(tensor.size()));
  convert_elements(tensor.dtype(), tensor.data(), dtype_of<T>(), values.data(), tensor.size());
  return values;
}

inline bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0;
}

}  // namespace nybble
