#pragma once

#include <optional>

#include "cpu/kernels/coded_panels.h"

namespace nybble::cpu {

// The weights of a byte product, as micro/byte_product.h describes them. Packed, they are each output's factor, the
// panels, the sums of weights, and for narrow codes each output's gain. Narrow codes stay as CodedPanels.
class BytePanels {
 public:
  BytePanels(const WeightFormat& format, const Window& window, const Routines& routines);

  const PanelGrid& grid() const { return grid_; }
  int64_t runs() const { return runs_; }
  int64_t run_length() const { return shape_.depth() / runs_; }
  int64_t steps() const { return steps_; }
  int64_t filled_depth() const { return runs_ * steps_ * routines_.bytes.step_depth; }
  int64_t filled_columns(int64_t panel) const { return round_up(grid_[panel].columns, routines_.lanes); }
  bool is_narrow() const { return coded_.has_value(); }

  // Of a whole panel of bytes, and of one as it is packed.
  int64_t panel_bytes() const { return grid_.width * filled_depth(); }
  int64_t packed_panel_bytes() const;
  int64_t packed_bytes() const;

  const std::byte* packed_panel(const std::byte* packed, int64_t panel) const;
  const float* weight_sums(const std::byte* packed, int64_t panel) const;
  int64_t sums_stride() const { return round_up(shape_.rows, routines_.lanes); }

  void widen(const std::byte* packed, int64_t panel, std::byte* widened) const;

  PackedWeights pack(const Weights& weights, int threads) const;

 private:
  int64_t sums_offset() const;
  int64_t gains_offset() const;

  PackedWeights pack_bytes(const Weights& weights, int threads) const;
  PackedWeights pack_narrow(const Weights& weights, int threads) const;
  void store_sums(const std::byte* bytes, int64_t panel, std::byte* packed) const;

  const Routines& routines_;
  WeightShape shape_;
  PanelGrid grid_;
  int64_t runs_;
  int64_t steps_;
  std::optional<CodedPanels> coded_;
};

}  // namespace nybble::cpu
