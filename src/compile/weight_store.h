#pragma once

#include <cstdint>

#include "compile/compile.h"

namespace nybble {

// Gathers a program's weights and counts their bytes.
class WeightStore {
 public:
  WeightStore(Program& program, const CompileSettings& settings) : program_(program), settings_(settings) {}

  // Returns the weight's index. A constant stays where it is, mapped or not, unless it must be aligned and is not.
  int32_t add_constant(const Tensor& tensor, bool must_be_aligned);

  // The weights of a layer, quantised as the options ask. Pages of the source that are no longer needed are released.
  Weights prepare(const Weights& stored, bool writes_output) const;

  // Packs `weights` for a step that has its method, sets the step's format, and returns the weight's index.
  int32_t add_packed(const Backend& backend, Step& step, const Weights& weights);

 private:
  int32_t add(Tensor tensor);

  Program& program_;
  const CompileSettings& settings_;
};

}  // namespace nybble
