// What a model loses against a baseline, and where.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/layer_comparison.h"

namespace nybble {

struct OutputDifference {
  std::string name;
  Difference difference;
  std::string missing_from;  // "model" or "baseline", if only the other has this output.
};

struct Comparison {
  std::vector<LayerError> layers;  // On the first samples only.
  std::optional<size_t> first_jump;
  std::vector<OutputDifference> outputs;
  std::optional<Divergence> language;
};

// Throws if the two do not take the same inputs, or have no output in common. `progress` is told the share that is
// done.
Comparison compare_models(const std::shared_ptr<const runtime::Model>& model,
                          const std::shared_ptr<const runtime::Model>& baseline, const std::vector<Sample>& samples,
                          FunctionRef<void(double)> progress);

}  // namespace nybble
