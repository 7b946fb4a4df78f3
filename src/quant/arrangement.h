// How a layer's matrix is cut from a tensor. Saved models record this, so docs/nyb-format.md defines it too.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "nybble/tensor.h"

namespace nybble {

// One step. It sees its input's elements as `shape`, so reshapes need no step of their own.
struct Rearrangement {
  Shape shape;
  // Of a transpose. Empty for a window.
  Shape order;
  // Of a window: along each axis, element i is the input's start + i * step, or zero if there is none.
  Shape starts;
  Shape steps;
  Shape sizes;

  bool is_transpose() const { return !order.empty(); }
  Shape result_shape() const;
  auto operator<=>(const Rearrangement&) const = default;
};

// Steps that lead from a tensor to [rows, channels, taps].
class Arrangement {
 public:
  // Both leave out what moves no element, and merge what they can.
  void transpose(Shape shape, Shape order);
  void window(Shape shape, Shape starts, Shape steps, Shape sizes);

  const std::vector<Rearrangement>& steps() const { return steps_; }

  // A copy, unless there are no steps.
  Tensor apply(Tensor tensor) const;
  // For each element of the result, 1 + its index in a tensor of `count` elements, or 0 if it is padding. As int64.
  Tensor places(int64_t count) const;

  auto operator<=>(const Arrangement&) const = default;

 private:
  std::vector<Rearrangement> steps_;
};

}  // namespace nybble
