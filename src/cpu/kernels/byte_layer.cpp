#include "cpu/kernels/byte_layer.h"

#include "base/cpu_features.h"

namespace nybble::cpu {
namespace {

// Fewer would not repay writing a panel out.
constexpr int64_t kLeastRowsToExtend = 24;

}  // namespace

ByteLayer::ByteLayer(const Problem& problem, const Routines& routines, int64_t most_rows, Scratch& scratch)
    : routines_(routines.bytes),
      threads_(problem.threads),
      panels_(problem.weights.value(), std::get<Conv>(problem.op).window, routines),
      inputs_(problem, panels_, routines, most_rows, scratch),
      extends_(routines_.extend != nullptr && most_rows >= kLeastRowsToExtend),
      stays_in_cache_(panels_.packed_bytes() <= level2_cache_bytes() / 3) {
  if (extends_ || panels_.is_narrow())
    wide_ = scratch.add_private<std::byte>(panels_.panel_bytes() * (extends_ ? 2 : 1));
}

void ByteLayer::make_copy(const std::byte* packed, std::byte* copy) const {
  parallel_for(threads_, grid().panels(),
               [&](int64_t panel, int) { panels_.widen(packed, panel, copy + panel * panels_.panel_bytes()); });
}

void ByteLayer::multiply(const Arguments& arguments, const Scratch& scratch, const Destination& destination,
                         int64_t panel, int slot) const {
  const std::byte* const packed = arguments.inputs[Conv::kWeights];
  const std::byte* const copy = arguments.weights_copy;
  const int64_t panel_bytes = copy != nullptr ? panels_.panel_bytes() : panels_.packed_panel_bytes();
  const ByteInputs::Rows& rows = inputs_.prepared(arguments, scratch, slot);
  ByteStrip strip = {.rows = rows.count,
                     .runs = rows.runs,
                     .run_count = panels_.runs(),
                     .steps = panels_.steps(),
                     .shared_levels = rows.shared_levels,
                     .has_zeros = rows.has_zeros,
                     .weights = copy != nullptr ? copy + panel * panel_bytes : panels_.packed_panel(packed, panel),
                     .is_extended = extends_,
                     .weight_sums = panels_.weight_sums(packed, panel),
                     .sums_stride = panels_.sums_stride(),
                     .destination = destination};

  const int64_t panels = grid().panels();
  const std::span next_input = stays_in_cache_ && rows.first > 0
                                   ? inputs_.input_of(arguments, rows.first + rows.count, rows.count)
                                   : std::span<const std::byte>();
  if (!next_input.empty()) {
    strip.upcoming_bytes = std::ssize(next_input) / panels;
    strip.upcoming = next_input.data() + panel * strip.upcoming_bytes;
  } else if (panel + 1 < panels) {
    strip.upcoming = strip.weights + panel_bytes;
    strip.upcoming_bytes = panel_bytes;
  }

  std::byte* const wide = scratch.get(arguments, wide_, slot);
  if (extends_) {
    routines_.extend(strip.weights, panels_.filled_columns(panel) * panels_.filled_depth(), wide);
    strip.weights = wide;
  } else if (panels_.is_narrow() && copy == nullptr) {
    panels_.widen(packed, panel, wide);
    strip.weights = wide;
  }
  routines_.multiply(strip);
}

}  // namespace nybble::cpu
