#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/model.h"

namespace nybble {

// One step, as `inspect` and a profile show it.
struct StepReport {
  std::string name;
  std::string op;      // With what is fused into it: "conv 3x3/2 + residual + relu".
  std::string kernel;  // The method alone where sizes are not known yet.
  std::string backend;
  std::string output_shape;
  std::optional<WeightFormat> weights;
  double flops = 0;
  std::optional<Variant> tuned;  // If a measurement chose the kernel.

  // Of the weights; 0 for a step with none.
  int bits() const;
};

// Of a convolution, a matrix product or an encoder's attention, counted as if it were done directly; otherwise 0.
double flops_of(const Problem& problem);

// A chain's layers have one time, and so are reported as one.
StepReport report_step(const BoundStep& bound);

// Every step of a model, its branches' too.
std::vector<StepReport> report_steps(const runtime::Model& model, const runtime::Forecast& forecast);

}  // namespace nybble
