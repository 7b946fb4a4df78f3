// How much the model's outputs suffer when one matrix alone is quantised.
#pragma once

#include <span>
#include <vector>

#include "calibrate/block_plan.h"

namespace nybble::calibration {

struct Probing {
  const PartSettings& settings;
  const BlockPlan& plan;
  // Every subject, quantised.
  std::span<const runtime::FinishedMatrices> probes;
  // The loss is then the KL divergence, and otherwise the squared error relative to the outputs' squares.
  bool gives_logits;
  // How many copies of the samples may be on their way at once.
  int64_t most_streams;
};

// One loss for each subject. Each runs from its first block to the end, on a copy of the samples. `progress` is told
// the share that is done.
std::vector<double> measure_losses(const Probing& probing, std::span<const State> samples,
                                   FunctionRef<void(double)> progress);

}  // namespace nybble::calibration
