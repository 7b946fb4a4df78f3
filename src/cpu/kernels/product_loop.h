#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/depthwise_bands.h"
#include "cpu/kernels/float_panels.h"
#include "cpu/kernels/launch.h"
#include "cpu/kernels/tiling.h"

namespace nybble::cpu {

// The loops around the micro-kernel that the float and int8 convolutions share: over tasks, a task's panels, and a
// panel's slabs. The depth is `taps` runs of `steps` steps; a step is one float, or one block of int8.
class ProductLoop {
 public:
  struct Sizes {
    PanelGrid grid;
    int64_t taps = 0;
    int64_t steps = 0;
    int64_t step_bytes = 0;  // In the activations.
    int64_t most_slab_steps = 0;
    int streams = 1;  // The most that the micro-kernel takes.
    Tiling::Sizes tiling;
    // If the table's padding is zeros, their address. A slab in which a task reads nothing else is left out.
    const void* zeros = nullptr;
  };

  // Part of the depth, in steps from its start.
  struct Slab {
    int64_t first;
    int64_t count;
  };

  // Fills the indirection table, [taps][rows], for a task's rows.
  using FillTable = FunctionRef<void(int64_t first_row, int64_t rows, const std::byte** table, int slot)>;
  // Points the strip at its weights, and multiplies.
  using Multiply = FunctionRef<void(Strip& strip, int64_t panel, Slab slab, int slot)>;

  // `depthwise` is null, or the next layer of a chain.
  ProductLoop(const Problem& problem, const Problem* depthwise, const Target& target, const Sizes& sizes,
              Scratch& scratch);

  bool gives_rows_to_one_task() const {
    return bands_ ? bands_->gives_rows_to_one_task() : tiling_.gives_rows_to_one_task();
  }
  int64_t most_rows() const { return bands_ ? bands_->most_rows() : tiling_.most_rows(); }
  int64_t longest_slab() const { return pieces_.front().taps * pieces_.front().steps; }

  void run(const Arguments& arguments, const Scratch& scratch, FillTable fill_table, Multiply multiply) const;

 private:
  // A slab is several whole taps, or part of one.
  struct Piece {
    int64_t first_tap;
    int64_t taps;
    int64_t first_step;
    int64_t steps;
  };

  int64_t tasks() const { return bands_ ? bands_->tasks() : tiling_.tasks(); }
  bool reads_only_zeros(const Piece& piece, const std::byte* const* table, int64_t rows) const;
  void multiply_streams(const Arguments& arguments, const Tiling::Task& task, Strip& strip,
                        const std::byte* const* table, int slot, Multiply multiply) const;
  void multiply_slabs(Strip& strip, const std::byte* const* table, int64_t panel, int slot, Multiply multiply) const;

  Sizes sizes_;
  int threads_;
  Tiling tiling_;
  std::optional<DepthwiseBands> bands_;  // They take the place of the tiling.
  ConvEpilogue epilogue_;
  std::vector<Piece> pieces_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<float> partial_;
};

}  // namespace nybble::cpu
