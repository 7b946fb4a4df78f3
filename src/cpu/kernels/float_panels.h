#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/shape.h"
#include "base/thread_pool.h"
#include "cpu/kernels/tiling.h"
#include "cpu/methods.h"

namespace nybble::cpu {

// How a Conv's output channels are dealt into panels. No panel crosses from one group into the next.
struct PanelGrid {
  int64_t groups = 1;
  int64_t outputs_per_group = 0;
  int64_t width = 0;

  int64_t panels_per_group() const { return divide_up(outputs_per_group, width); }
  int64_t panels() const { return groups * panels_per_group(); }

  struct Panel {
    int64_t group;
    int64_t first_in_group;
    int64_t first;  // Output channel.
    int64_t columns;
  };

  Panel operator[](int64_t index) const {
    const int64_t group = index / panels_per_group();
    const int64_t first_in_group = index % panels_per_group() * width;
    return {group, first_in_group, group * outputs_per_group + first_in_group,
            std::min(width, outputs_per_group - first_in_group)};
  }
};

// Float weights in their stored type, as panels of [depth][columns filled up to whole vectors].
struct FloatPanels {
  PanelGrid grid;
  int64_t depth = 0;
  int64_t lanes = 0;
  int64_t element_bytes = sizeof(float);

  int64_t stride(const PanelGrid::Panel& panel) const { return round_up(panel.columns, lanes); }
  int64_t group_bytes() const { return round_up(grid.outputs_per_group, lanes) * depth * element_bytes; }
  int64_t offset(const PanelGrid::Panel& panel) const {
    return panel.group * group_bytes() + panel.first_in_group * depth * element_bytes;
  }
  int64_t bytes() const { return grid.groups * group_bytes(); }

  // Points the strip at a panel's depth `first`, and has it fetch the slab after one of `count`.
  void point_at_slab(Strip& strip, const std::byte* panels, const PanelGrid::Panel& panel, int64_t first,
                     int64_t count) const {
    strip.weights = panels + offset(panel) + first * stride(panel) * element_bytes;
    strip.upcoming_bytes = count * stride(panel) * element_bytes;
    strip.upcoming = strip.weights + strip.upcoming_bytes;
  }

  Tiling::Sizes tiling(int64_t rows, int64_t row_bytes, int64_t tile_rows, bool is_in_slabs) const {
    return {.rows = rows,
            .panels = grid.panels(),
            .row_bytes = row_bytes,
            .panel_bytes = depth * grid.width * element_bytes,
            .cycles = (depth + 4) * grid.width / lanes / (is_in_slabs ? 2 : 1),
            .tile_rows = tile_rows,
            .least_rows = 4 * tile_rows};
  }
};

FloatPanels float_panels(const WeightShape& shape, DType dtype, int64_t groups, const Routines& routines);

// Calls pack_panel(index, slot) for each panel, and lets go of the rows that have been packed as it goes.
void consume_panels(const Weights& weights, const PanelGrid& grid, int threads, TaskBody pack_panel);

// Float weights as they lie in memory. Strides are in elements.
struct FloatSource {
  const std::byte* data = nullptr;
  WeightShape shape;
  int64_t row_stride = 0;
  int64_t tap_stride = 0;
  int64_t channel_stride = 0;

  static FloatSource of(const Weights& weights) {
    return {weights.data.data(), weights.format.shape, weights.row_stride, weights.tap_stride, weights.channel_stride};
  }

  // Weights that arrive at run time.
  static FloatSource dense(const std::byte* data, const WeightShape& shape) {
    return {data, shape, shape.depth(), 1, shape.taps};
  }
};

// Writes one panel, its filling too.
void pack_float_panel(const FloatSource& source, const FloatPanels& layout, const PanelGrid::Panel& panel,
                      std::byte* target);

// Writes every panel. It allocates nothing.
void pack_float_panels(const FloatSource& source, const FloatPanels& layout, std::byte* target, int threads);

PackedWeights pack_floats(const Weights& weights, const FloatPanels& layout, int threads);

// The shape of a Conv's weights, whether they are packed or arrive at run time.
WeightShape weight_shape(const Problem& problem);

}  // namespace nybble::cpu
