#include "cpu/kernels/product_loop.h"

#include <algorithm>

namespace nybble::cpu {
namespace {

// The size of equal parts of `total`, none above `most`.
int64_t even_part(int64_t total, int64_t most) { return divide_up(total, divide_up(total, most)); }

}  // namespace

ProductLoop::ProductLoop(const Problem& problem, const Problem* depthwise, const Target& target, const Sizes& sizes,
                         Scratch& scratch)
    : sizes_(sizes),
      threads_(problem.threads),
      tiling_(sizes.tiling, problem.threads, problem.block_rows),
      epilogue_(problem, target) {
  if (depthwise != nullptr) bands_.emplace(problem, *depthwise, sizes.grid, target, scratch);
  scratch.set_task_count(tasks());
  table_ = scratch.add_private<const std::byte*>(sizes.taps * most_rows());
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
  if (pieces_.size() > 1) partial_ = scratch.add_private<float>(most_rows() * sizes.grid.width);
}

void ProductLoop::run(const Arguments& arguments, const Scratch& scratch, FillTable fill_table,
                      Multiply multiply) const {
  const float* const filters = bands_ ? bands_->filters(arguments, scratch) : nullptr;
  parallel_for(threads_, tasks(), [&](int64_t index, int slot) {
    Tiling::Task task = bands_ ? (*bands_)[index] : tiling_[index];
    if (task.first_row >= arguments.wanted_rows) return;
    task.rows = std::min(task.rows, arguments.wanted_rows - task.first_row);
    const std::byte** const table = scratch.get(arguments, table_, slot);
    fill_table(task.first_row, task.rows, table, slot);
    float* const buffer = bands_ ? bands_->begin_task(arguments, scratch, index, slot) : nullptr;

    Strip strip = {.rows = task.rows, .partial = scratch.get(arguments, partial_, slot)};
    if (sizes_.streams > 1) return multiply_streams(arguments, task, strip, table, slot, multiply);
    for (int64_t panel_index = task.first_panel; panel_index < task.end_panel; ++panel_index) {
      const PanelGrid::Panel panel = sizes_.grid[panel_index];
      strip.destination = bands_
                              ? epilogue_.into_buffer(arguments, buffer, sizes_.grid.width, panel.first, panel.columns)
                              : epilogue_.destination(arguments, task.first_row, panel.first, panel.columns);
      multiply_slabs(strip, table, panel_index, slot, multiply);
      epilogue_.activate(arguments, strip.destination, task.rows, panel.first);
      if (bands_) bands_->finish_panel(arguments, scratch, filters, index, panel, slot);
    }
  });
}

// The task's panels are cut into equal parts, each of which is one stream of memory.
void ProductLoop::multiply_streams(const Arguments& arguments, const Tiling::Task& task, Strip& strip,
                                   const std::byte* const* table, int slot, Multiply multiply) const {
  const int64_t part = divide_up(task.end_panel - task.first_panel, sizes_.streams);
  const PanelGrid::Panel last = sizes_.grid[task.end_panel - 1];
  const int64_t first_column = task.first_panel * sizes_.grid.width;
  const int64_t end_column = last.first + last.columns;
  strip.stream_bytes = part * sizes_.tiling.panel_bytes;
  strip.stream_columns = part * sizes_.grid.width;
  for (int64_t panel = task.first_panel; panel < task.first_panel + part; ++panel) {
    const int64_t column = panel * sizes_.grid.width;
    strip.streams = static_cast<int>(divide_up(task.end_panel - panel, part));
    strip.destination = epilogue_.destination(arguments, task.first_row, column, end_column - column);
    multiply_slabs(strip, table, panel, slot, multiply);
  }
  epilogue_.activate(arguments,
                     epilogue_.destination(arguments, task.first_row, first_column, end_column - first_column),
                     task.rows, first_column);
}

// As most of a widely dilated kernel's taps do.
bool ProductLoop::reads_only_zeros(const Piece& piece, const std::byte* const* table, int64_t rows) const {
  return std::all_of(table + piece.first_tap * rows, table + (piece.first_tap + piece.taps) * rows,
                     [this](const std::byte* pixel) { return pixel == sizes_.zeros; });
}

void ProductLoop::multiply_slabs(Strip& strip, const std::byte* const* table, int64_t panel, int slot,
                                 Multiply multiply) const {
  const int64_t group = sizes_.grid[panel].group;
  strip.is_first_slab = true;
  for (const Piece& piece : pieces_) {
    strip.is_last_slab = &piece == &pieces_.back();
    if (!strip.is_last_slab && reads_only_zeros(piece, table, strip.rows)) continue;
    strip.sources = {table + piece.first_tap * strip.rows, strip.rows};
    strip.taps = piece.taps;
    strip.offset = (group * sizes_.steps + piece.first_step) * sizes_.step_bytes;
    strip.length = piece.steps;
    multiply(strip, panel, {piece.first_tap * sizes_.steps + piece.first_step, piece.taps * piece.steps}, slot);
    strip.is_first_slab = false;
  }
}

}  // namespace nybble::cpu
