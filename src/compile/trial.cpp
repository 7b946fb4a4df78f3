#include "compile/trial.h"

#include <algorithm>

#include "base/cpu_features.h"

namespace nybble {

bool can_be_tried(const Plan& plan, const BoundStep& bound) {
  return std::ranges::all_of(bound.step->reads, [&](const Use& use) {
    return use.buffer == kAbsent || use.type.dtype == DType::float32 ||
           plan.buffers[use.buffer].space == Space::weights;
  });
}

int64_t trial_bytes(const Plan& plan, const BoundStep& bound) {
  const Problem& problem = bound.problem;
  int64_t bytes = bound.kernel.launch->scratch_bytes() + problem.threads * cooling_bytes();
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    if (problem.has_input(i) && plan.buffers[bound.step->reads[i].buffer].space != Space::weights)
      bytes += problem.inputs[i].size * problem.inputs[i].element_bytes();
  }
  for (const Operand& output : problem.outputs) bytes += 2 * output.size * output.element_bytes();
  return bytes;
}

Tensor made_up_floats(const Shape& shape) {
  Tensor tensor = Tensor::zeros(DType::float32, shape);
  uint32_t state = 1;
  for (float& value : tensor.mutable_values<float>()) {
    state = state * 1664525 + 1013904223;
    value = static_cast<float>(static_cast<int32_t>(state)) * 0x1p-31f;
  }
  return tensor;
}

int64_t cooling_bytes() { return 2 * level2_cache_bytes(); }

}  // namespace nybble
