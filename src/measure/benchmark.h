#pragma once

#include <memory>
#include <vector>

#include "measure/step_report.h"
#include "runtime/model.h"

namespace nybble {

// A made-up input: floats in [-1, 1), ones for a mask, and zeros for other integers.
Tensor sample_tensor(const TensorInfo& input, const Shape& shape);
// Completes `given` with such inputs at `shapes`.
std::vector<NamedTensor> sample_inputs(const runtime::Model& model, std::vector<NamedTensor> given,
                                       runtime::ShapesByName shapes);

struct TimedStep {
  StepReport step;
  double median_ms = 0;
};

struct Timings {
  int64_t runs = 0;
  double median_ms = 0;
  double min_ms = 0;
  double max_ms = 0;
  std::vector<TimedStep> steps;  // In the order that they run; only for a profile.
};

// Times warmed runs into buffers that are reused. With `runs` 0 it takes as many as fill about two seconds. Steps are
// timed in runs of their own, so that watching them does not slow the others.
Timings benchmark(const std::shared_ptr<const runtime::Model>& model, const std::vector<NamedTensor>& inputs,
                  int64_t runs, bool profile);

}  // namespace nybble
