#pragma once

#include "cpu/kernels/byte_inputs.h"

namespace nybble::cpu {

// One layer's byte product, for whichever loop deals out its rows and panels.
class ByteLayer {
 public:
  ByteLayer(const Problem& problem, const Routines& routines, int64_t most_rows, Scratch& scratch);

  const PanelGrid& grid() const { return panels_.grid(); }
  const ByteInputs& inputs() const { return inputs_; }

  // Of the rows that this thread prepared last.
  void multiply(const Arguments& arguments, const Scratch& scratch, const Destination& destination, int64_t panel,
                int slot) const;

  // As a Launch's.
  int64_t copy_bytes() const { return panels_.is_narrow() ? grid().panels() * panels_.panel_bytes() : 0; }
  void make_copy(const std::byte* packed, std::byte* copy) const;

 private:
  const ByteProductRoutines& routines_;
  int threads_;
  BytePanels panels_;
  ByteInputs inputs_;
  bool extends_;
  bool stays_in_cache_;               // From task to task. The next task's input is then what must be fetched.
  Scratch::Private<std::byte> wide_;  // A panel, widened or extended.
};

}  // namespace nybble::cpu
