// The weights of a 3 x 3 layer as Winograd multiplies them: for each of a tile's positions, a matrix in float panels.
#pragma once

#include <optional>

#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu::winograd {

constexpr int64_t positions_of(int64_t tile) { return (tile + 2) * (tile + 2); }

const WinogradRoutines& transforms_for(int64_t tile, const Routines& routines);

// Where some neighbouring panels lie. Each is [channels][columns filled up to whole vectors].
struct TransformedLayout {
  TransformedLayout(const WeightShape& shape, int64_t tile, int64_t panels, const Routines& routines);

  int64_t panel_floats;  // Of a full one.
  int64_t position_floats;
  int64_t floats;
};

// Of all of a layer's panels.
TransformedLayout whole_layout(const WeightShape& shape, int64_t tile, const Routines& routines);

// Transforms weights that are packed as codes or 16-bit floats, which stay that small between runs.
class NarrowWeights {
 public:
  NarrowWeights(const WeightFormat& format, int64_t tile, const Routines& routines);

  // For each thread.
  int64_t buffer_floats() const { return kTaps * slab_floats_; }
  // A panel is transformed in this many independent parts.
  int64_t slabs() const { return std::ssize(slabs_); }

  void transform(const std::byte* packed, int64_t panel, int64_t slab, float* buffer, float* transformed_panel,
                 int64_t position_floats) const;

 private:
  static constexpr int64_t kTaps = 9;

  const Routines& routines_;
  const WinogradRoutines& transforms_;
  WeightFormat format_;
  FloatPanels panels_;
  std::optional<CodedPanels> coded_;
  std::vector<BlockSpan> slabs_;
  int64_t slab_floats_ = 0;
};

}  // namespace nybble::cpu::winograd
