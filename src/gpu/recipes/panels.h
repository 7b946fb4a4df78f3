// What the recipes of kernels that include mma_panel.cl share.
#pragma once

#include "gpu/recipes/layer.h"

namespace nybble::gpu {

// On tensor cores, for 1, 2 or 4 rows.
class MmaPanel {
 public:
  MmaPanel(const WeightLayout& layout, int rows) : layout_(layout), rows_(rows) {}

  bool is_possible(const Target& target) const;
  // Of the work-items that should share one, when so many are to be summed.
  int team_size(int64_t panels, const DeviceInfo& device) const;
  // Those that depend on the format, and those that a whole kernel shares.
  Constants format_constants() const;
  static Constants kernel_constants(int group_size, const DeviceInfo& device);

 private:
  int64_t round_depth() const;
  int64_t batch_rounds() const;

  const WeightLayout& layout_;
  int rows_;
};

}  // namespace nybble::gpu
