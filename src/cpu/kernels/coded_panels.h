#pragma once

#include <cstdint>
#include <vector>

#include "cpu/kernels/float_panels.h"

namespace nybble::cpu {

// Coded weights as the panels that micro/coded_format.h describes. Each group's levels lie just before its first block,
// so a panel is read as one stream.
class CodedPanels {
 public:
  CodedPanels(const WeightFormat& format, int64_t groups, const Routines& routines);

  const PanelGrid& grid() const { return grid_; }
  const CodedFormat& format() const { return format_; }
  int64_t panel_bytes() const { return panel_bytes_; }
  int64_t bytes() const { return grid_.panels() * panel_bytes_; }
  int64_t unit_bytes() const;
  int64_t block_length() const { return int64_t{format_.units} * kUnitDepth; }

  // The blocks of one run. A run is a tap, or the whole depth if there are too few channels to fill a block.
  const std::vector<BlockSpan>& spans() const { return spans_; }
  int64_t run_length() const { return run_length_; }
  // Of all the blocks of a panel.
  const std::vector<BlockPlace>& places() const { return places_; }

  // As Rounding::outlier_share, for a linear layer; 0 if the codes are too coarse to gain from it.
  float outlier_share() const;

  // Decodes depth [first, first + count) of the panels that hold `columns` channels, into rows of `stride` floats.
  // Whole blocks are decoded, so there must be room for kLongestBlock more rows both before and after.
  void decode(const std::byte* panels, int64_t columns, int64_t first, int64_t count, float* decoded,
              int64_t stride) const;

 private:
  const Routines& routines_;
  PanelGrid grid_;
  CodedFormat format_;
  int64_t run_length_ = 0;
  int64_t panel_bytes_ = 0;
  std::vector<BlockSpan> spans_;
  std::vector<BlockPlace> places_;
};

// Whether offsets within a panel fit in a BlockPlace.
bool fits_coded_panels(const WeightFormat& format);

// The type that holds these weights' scales and offsets exactly.
DType packed_level_type(const Weights& weights);

// `may_round_levels` permits fp16 scales and offsets where the weights have fp32 ones, or zeros. Room for
// `spare_bytes` is left after the panels.
PackedWeights pack_codes(const Weights& weights, int64_t groups, bool may_round_levels, const Routines& routines,
                         int threads, int64_t spare_bytes = 0);

}  // namespace nybble::cpu
