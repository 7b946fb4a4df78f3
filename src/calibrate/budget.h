// The formats that each matrix may have, and what they cost in bytes.
#pragma once

#include <optional>
#include <vector>

#include "calibrate/block_plan.h"
#include "nybble/options.h"
#include "quant/quantize.h"
#include "runtime/save.h"

namespace nybble::calibration {

// Nothing stands for a matrix that stays as it is stored.
using Choice = std::optional<Quantization>;

class Budget {
 public:
  // Throws if even the smallest formats take more than `bytes`. The options may fix the group and the symmetry.
  Budget(const Graph& graph, const BlockPlan& plan, const Options& options, int64_t bytes, bool has_tables_as_layers);

  const std::vector<Quantization>& formats_of(size_t subject) const { return menus_[subject].formats; }

  // `losses` has one for each format of each subject.
  std::vector<Choice> choose(const std::vector<std::vector<double>>& losses) const;
  // The samples do not reach a model's other graphs, such as a vision tower, so those get a fixed format.
  const runtime::FinishedMatrices& towers() const { return towers_; }

 private:
  struct Menu {
    std::vector<Quantization> formats;
    std::vector<int64_t> bytes;  // For each format, and then for the matrix as stored if it may stay so.
  };

  runtime::FinishedMatrices towers_;
  std::vector<Menu> menus_;
  int64_t room_ = 0;  // For the subjects.
};

}  // namespace nybble::calibration
