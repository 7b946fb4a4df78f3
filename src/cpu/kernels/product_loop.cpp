#include "cpu/kernels/product_loop.h"

#include <algorithm>

namespace nybble::cpu {
namespace {

// The size of equal parts of `total`, none above `most`.
int64_t even_part(int64_t total, int64_t most) { return divide_up(total, divide_up(total, most)); }

}  // namespace

ProductLoop::ProductLoop(const Problem& problem, const Target& target, const Sizes& sizes, Scratch& scratch)
    : sizes_(sizes),
      threads_(problem.threads),
      tiling_(sizes.tiling, problem.threads, problem.block_rows),
      epilogue_(problem, target),
      table_(scratch.add_private<const std::byte*>(sizes.taps * tiling_.most_rows())),
      partial_(scratch.add_private<float>(tiling_.most_rows() * sizes.grid.width)) {
  scratch.set_task_count(tiling_.tasks());
  if (sizes.steps == 0) {
    pieces_.push_back({0, 0, 0, 0});  // The bias and the activation remain.
    return;
  }
  const int64_t steps = even_part(sizes.steps, sizes.most_slab_steps);
  const int64_t taps = steps < sizes.steps ? 1 : even_part(sizes.taps, sizes.most_slab_steps / steps);
  for (int64_t tap = 0; tap < sizes.taps; tap += taps) {
    for (int64_t step = 0; step < sizes.steps; step += steps) {
      pieces_.push_back({tap, std::min(taps, sizes.taps - tap), step, std::min(steps, sizes.steps - step)});
    }
  }
}

void ProductLoop::run(const Arguments& arguments, const Scratch& scratch, FillTable fill_table,
                      Multiply multiply) const {
  parallel_for(threads_, tiling_.tasks(), [&](int64_t index, int slot) {
    const Tiling::Task task = tiling_[index];
    const std::byte** const table = scratch.get(arguments, table_, slot);
    fill_table(task.first_row, task.rows, table, slot);

    Strip strip = {.rows = task.rows, .partial = scratch.get(arguments, partial_, slot)};
    for (int64_t panel_index = task.first_panel; panel_index < task.end_panel; ++panel_index) {
      const PanelGrid::Panel panel = sizes_.grid[panel_index];
      strip.destination = epilogue_.destination(arguments, task.first_row, panel.first, panel.columns);
      for (const Piece& piece : pieces_) {
        strip.sources = {table + piece.first_tap * task.rows, task.rows};
        strip.taps = piece.taps;
        strip.offset = (panel.group * sizes_.steps + piece.first_step) * sizes_.step_bytes;
        strip.length = piece.steps;
        strip.is_first_slab = &piece == &pieces_.front();
        strip.is_last_slab = &piece == &pieces_.back();
        multiply(strip, panel_index, {piece.first_tap * sizes_.steps + piece.first_step, piece.taps * piece.steps},
                 slot);
      }
      epilogue_.activate(arguments, strip.destination, task.rows, panel.first);
    }
  });
}

}  // namespace nybble::cpu
