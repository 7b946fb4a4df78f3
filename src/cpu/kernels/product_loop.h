#pragma once

#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "cpu/kernels/conv_epilogue.h"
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
    Tiling::Sizes tiling;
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

  ProductLoop(const Problem& problem, const Target& target, const Sizes& sizes, Scratch& scratch);

  int64_t most_rows() const { return tiling_.most_rows(); }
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

  Sizes sizes_;
  int threads_;
  Tiling tiling_;
  ConvEpilogue epilogue_;
  std::vector<Piece> pieces_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<float> partial_;
};

}  // namespace nybble::cpu
