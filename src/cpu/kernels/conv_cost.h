// What the convolution methods know of a step when they estimate their cost.
#pragma once

#include <algorithm>

#include "cpu/methods.h"

namespace nybble::cpu {

inline bool has_grid(const Step& step) { return std::holds_alternative<Conv>(step.op) && step.has_input(Conv::kUnit); }

// Of a Conv with a grid.
inline bool has_codes(const Step& step) {
  return step.reads[Conv::kX].type.dtype == DType::uint8 || std::get<Conv>(step.op).requantization.output.unit != 0;
}

inline ByteGrid grid_of(const Arguments& arguments) {
  return {*arguments.input<float>(Conv::kUnit), *arguments.input<float>(Conv::kZero)};
}

// Null for one with a grid, which only integer methods heed.
inline const Conv* as_float32_conv(const Step& step) {
  const Conv* conv = std::get_if<Conv>(&step.op);
  return conv != nullptr && !has_grid(step) && step.reads[Conv::kX].type.dtype == DType::float32 ? conv : nullptr;
}

inline double size_or_typical(const Dim& size) { return static_cast<double>(std::max<int64_t>(size.typical(), 1)); }

// The multiply-adds for one image, or one row of a linear layer.
inline double products_per_image(const Step& step) {
  double products = 1;
  for (const Dim& size : step.reads[Conv::kWeights].type.shape) products *= size_or_typical(size);
  for (size_t axis = 0; axis < std::get<Conv>(step.op).window.rank(); ++axis) {
    products *= size_or_typical(step.writes[0].type.shape[axis + 1]);
  }
  return products;
}

// In float multiply-adds.
struct IntegerCosts {
  double product = 0;   // Of one weight and one activation.
  double rounding = 0;  // Of an activation.
  double weight = 0;    // Of preparing one, for an image.
};

// An integer product's time over that of decoding the same weights and multiplying floats. It is above 1 for a layer
// with few outputs to share the rounding of an input.
inline double integer_share(const Step& step, const IntegerCosts& costs) {
  constexpr double kDecoding = 32;
  const WeightShape& shape = step.weights.value().shape;
  const double pixels = products_per_image(step) / static_cast<double>(shape.size());
  const double rounding = costs.rounding / static_cast<double>(shape.rows * shape.taps);
  return (costs.product + rounding + costs.weight / pixels) / (1 + kDecoding / pixels);
}

// For float multiply-adds, two vectors a cycle, while one core streams `weight_bytes` from memory.
inline double float_cycles(double products, double weight_bytes, const Routines& routines) {
  constexpr double kBytesPerCycle = 4;
  const auto [hidden, exposed] = std::minmax({products / (2 * routines.lanes), weight_bytes / kBytesPerCycle});
  return exposed + hidden / 4;
}

}  // namespace nybble::cpu
