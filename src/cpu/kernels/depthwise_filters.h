#pragma once

#include <optional>

#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {

// One panel as wide as all the channels: [depth][channels filled up to whole vectors].
FloatPanels depthwise_panel(const WeightShape& shape, DType dtype, const Routines& routines);

// The routine that slides along this layer's lines; null if there is none.
const DepthwiseRoutine* sliding_routine(const Window& window, int64_t group, const Routines& routines);
const DepthwiseRoutine* sliding_routine(const Problem& problem, const Routines& routines);

// A depthwise layer's weights as that panel, in float32. They are few, so others are widened or decoded on each run.
class DepthwiseFilters {
 public:
  DepthwiseFilters(const Problem& problem, const Routines& routines, Scratch& scratch);

  int64_t stride() const { return stride_; }
  const float* floats(const Arguments& arguments, const Scratch& scratch) const;

 private:
  const Routines& routines_;
  WeightShape shape_;
  std::optional<WeightFormat> format_;
  std::optional<CodedPanels> coded_;
  int64_t stride_;
  Scratch::Shared<float> floats_;
};

}  // namespace nybble::cpu
