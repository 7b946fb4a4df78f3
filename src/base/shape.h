#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "nybble/tensor.h"

namespace nybble {

// Far above any real tensor, and low enough that sizes in bits and sums of sizes cannot overflow.
constexpr int64_t kMostElements = int64_t{1} << 48;

// Throws for a negative dimension, or when the non-zero dimensions multiply to more than kMostElements.
int64_t element_count(std::span<const int64_t> shape);

// Row-major strides, in elements.
Shape dense_strides(std::span<const int64_t> shape);

// The strides that read a dense `shape` as if it were broadcast to `rank` dimensions: 0 along those of size 1.
Shape broadcast_strides(std::span<const int64_t> shape, size_t rank);

// "[1, 3, 224, 224]"
std::string shape_text(std::span<const int64_t> shape);

// For a non-negative value and a positive step.
constexpr int64_t divide_up(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

}  // namespace nybble
