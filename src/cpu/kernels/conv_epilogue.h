#pragma once

#include "cpu/methods.h"

namespace nybble::cpu {

// What every convolution kernel does with its sums. The micro-kernels apply the factor, bias, residual and clamp in
// registers; any other activation and the gate follow at once, while the outputs are in the level-1 cache.
class ConvEpilogue {
 public:
  ConvEpilogue(const Problem& problem, const Target& target);

  Destination destination(const Arguments& arguments, int64_t row, int64_t column, int64_t columns) const;
  // For a layer with no residual and no gate.
  Destination into_buffer(const Arguments& arguments, float* buffer, int64_t stride, int64_t column,
                          int64_t columns) const;
  void activate(const Arguments& arguments, const Destination& written, int64_t rows, int64_t column) const;

 private:
  const Routines& routines_;
  Elementwise activation_;
  Requantization grids_;
  int64_t outputs_;
  bool has_factors_;
};

// Packed weights begin with each output channel's factor. This is where their panels begin.
int64_t panels_offset(int64_t outputs);

// Zeroed memory for packed weights, with the factors in place.
Tensor allocate_packed(const Weights& weights, int64_t panel_bytes);

}  // namespace nybble::cpu
