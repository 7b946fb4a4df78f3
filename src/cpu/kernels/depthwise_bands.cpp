#include "cpu/kernels/depthwise_bands.h"

#include <algorithm>

#include "base/cpu_features.h"

namespace nybble::cpu {
namespace {

constexpr int64_t kFloatBytes = sizeof(float);
// What a value saves by staying in the cache, in multiply-adds.
constexpr int64_t kProductsSaved = 8;
// A band fetches the first layer's weights anew, which fewer pixels would not repay.
constexpr int64_t kLeastBandPixels = 48;
constexpr int64_t kLeastTasksPerThread = 3;
constexpr int64_t kLeastSplitLines = 3;

// The output lines of a band whose inputs and buffer together fill half of the level-2 cache; at least one.
int64_t cached_lines(const Problem& first, const Geometry& geometry, const Target& target) {
  const Geometry::Axis& down = geometry.height();
  const int64_t pixel_bytes = (weight_shape(first).channels + target.routines.floats.panel_width) * kFloatBytes;
  const int64_t pixels = first.block_rows != 0 ? first.block_rows : level2_cache_bytes() / 2 / pixel_bytes;
  return std::max<int64_t>((pixels / geometry.width().input - down.kernel) / down.stride + 1, 1);
}

// Bands are cut shorter where threads would otherwise be idle.
int64_t lines_of_band(const Problem& first, const Geometry& geometry, int64_t panels, const Target& target) {
  const int64_t lines = geometry.height().output;
  const int64_t wanted =
      first.threads == 1 ? 1 : divide_up(kLeastTasksPerThread * first.threads, geometry.images() * panels);
  int64_t bands =
      std::max(divide_up(lines, cached_lines(first, geometry, target)), std::min(wanted, lines / kLeastSplitLines));
  if (geometry.images() == 1 && bands > first.threads) bands = round_up(bands, first.threads);
  return divide_up(lines, bands);
}

// Each thread gets as many bands, since a band's time would show.
int64_t lines_of_kept_band(const Problem& first, const Geometry& geometry, const Target& target) {
  const int64_t lines = geometry.height().output;
  const int64_t line_bytes = geometry.width().output * weight_shape(first).rows * kFloatBytes;
  const int64_t kept_lines = std::max<int64_t>(level2_cache_bytes() / 3 / line_bytes, 1);
  const int64_t bands = divide_up(lines, std::min(kept_lines, cached_lines(first, geometry, target)));
  return divide_up(lines, round_up(bands, divide_up(first.threads, geometry.images())));
}

}  // namespace

bool DepthwiseBands::can_follow(const Problem& first, const Problem& depthwise, const Target& target) {
  const Window& window = std::get<Conv>(depthwise.op).window;
  const bool is_plain = std::get<Conv>(first.op).groups == 1 && first.weights && first.inputs[Conv::kX].size > 0 &&
                        !first.has_input(Conv::kResidual) && !first.has_input(Conv::kGate) &&
                        first.outputs[0].dtype == DType::float32;
  if (!is_plain || window.rank() != 2 || window.dilations[0] != 1 ||
      weight_shape(depthwise).rows != weight_shape(first).rows ||
      sliding_routine(depthwise, target.routines) == nullptr)
    return false;
  // Otherwise a band could read nothing but padding.
  const Geometry::Axis down = Geometry(window, depthwise).height();
  return down.kernel > 1 && down.before >= 0 && std::max(down.before, down.after) < down.kernel;
}

bool DepthwiseBands::pays(const Problem& first, const Problem& depthwise, const Target& target) {
  if (!can_follow(first, depthwise, target)) return false;
  const WeightShape shape = weight_shape(first);
  const Geometry geometry(std::get<Conv>(depthwise.op).window, depthwise);
  const Geometry::Axis& down = geometry.height();
  const int64_t lines = cached_lines(first, geometry, target);
  const int64_t bands = divide_up(down.output, lines);
  const int64_t repeated_lines = (bands - 1) * std::max<int64_t>(down.kernel - down.stride, 0);
  const int64_t band_pixels = std::min(lines * down.stride, down.input) * geometry.width().input;
  return repeated_lines * shape.depth() <= down.input * kProductsSaved && band_pixels >= kLeastBandPixels;
}

DepthwiseBands::DepthwiseBands(const Problem& first, const Problem& depthwise, const PanelGrid& grid,
                               const Target& target, Scratch& scratch, bool keeps_outputs)
    : routine_(*sliding_routine(depthwise, target.routines)),
      geometry_(std::get<Conv>(depthwise.op).window, depthwise),
      grid_(grid),
      band_lines_(keeps_outputs ? lines_of_kept_band(first, geometry_, target)
                                : lines_of_band(first, geometry_, grid.panels(), target)),
      pieces_(keeps_outputs || first.threads == 1
                  ? 1
                  : std::min(divide_up(first.threads * kTasksPerThread, bands()), grid.panels())),
      table_columns_((geometry_.width().output + kDepthwisePixels - 2) * routine_.stride + routine_.kernel_width),
      epilogue_(depthwise, target),
      filters_(depthwise, target.routines, scratch),
      zeros_(grid.width),
      buffer_(scratch.add_private<float>(most_rows() * grid.width)),
      table_(scratch.add_private<const std::byte*>(lines_read(band_lines_) * table_columns_)) {
  if (keeps_outputs) kept_ = scratch.add_private<float>(most_kept_rows() * grid.outputs_per_group);
}

int64_t DepthwiseBands::lines_read(int64_t outputs) const {
  return (outputs - 1) * geometry_.height().stride + geometry_.height().kernel;
}

DepthwiseBands::Band DepthwiseBands::band_of(int64_t task) const {
  const Geometry::Axis& down = geometry_.height();
  const int64_t first = task / pieces_ % bands_per_image() * band_lines_;
  const int64_t outputs = std::min(band_lines_, down.output - first);
  const int64_t top = first * down.stride - down.before;
  return {task / pieces_ / bands_per_image(),
          first,
          outputs,
          top,
          std::max<int64_t>(top, 0),
          std::min(top + lines_read(outputs), down.input)};
}

Tiling::Task DepthwiseBands::operator[](int64_t task) const {
  const Band band = band_of(task);
  const int64_t width = geometry_.width().input;
  const int64_t piece = task % pieces_;
  return {(band.image * geometry_.height().input + band.first_input) * width,
          (band.end_input - band.first_input) * width, grid_.panels() * piece / pieces_,
          grid_.panels() * (piece + 1) / pieces_};
}

const float* DepthwiseBands::filters(const Arguments& arguments, const Scratch& scratch) const {
  return filters_.floats(arguments.layer(1), scratch);
}

float* DepthwiseBands::begin_task(const Arguments& arguments, const Scratch& scratch, int64_t task, int slot) const {
  const Band band = band_of(task);
  const Geometry::Axis& across = geometry_.width();
  float* const buffer = scratch.get(arguments, buffer_, slot);
  const Pixels pixels(buffer, grid_.width * kFloatBytes, zeros_.data());
  const std::byte** table = scratch.get(arguments, table_, slot);
  for (int64_t y = band.top; y < band.top + lines_read(band.outputs); ++y, table += table_columns_) {
    const bool is_inside = y >= band.first_input && y < band.end_input;
    const std::byte* line = is_inside ? pixels.first + (y - band.first_input) * across.input * pixels.bytes : nullptr;
    fill_line(pixels, line, across.input, -across.before, 1, table_columns_, table);
  }
  return buffer;
}

DepthwiseBands::Kept DepthwiseBands::kept(const Arguments& arguments, const Scratch& scratch, int64_t task,
                                          int slot) const {
  const Band band = band_of(task);
  const int64_t length = geometry_.width().output;
  return {(band.image * geometry_.height().output + band.first_output) * length, band.outputs * length,
          kept_ ? scratch.get(arguments, *kept_, slot) : nullptr};
}

void DepthwiseBands::finish_panel(const Arguments& arguments, const Scratch& scratch, const float* filters,
                                  int64_t task, const PanelGrid::Panel& panel, int slot) const {
  const Band band = band_of(task);
  const Geometry::Axis& down = geometry_.height();
  const int64_t length = geometry_.width().output;
  const Kept band_outputs = kept(arguments, scratch, task, slot);
  const Destination destination =
      kept_ ? epilogue_.into_buffer(arguments.layer(1), band_outputs.outputs + panel.first, grid_.outputs_per_group,
                                    panel.first, panel.columns)
            : epilogue_.destination(arguments.layer(1), band_outputs.first_row, panel.first, panel.columns);
  routine_.run({.pixels = length,
                .sources = {scratch.get(arguments, table_, slot), table_columns_},
                .kernel_rows = down.kernel,
                .weights = filters + panel.first,
                .weight_stride = filters_.stride(),
                .destination = destination,
                .lines = band.outputs,
                .line_entries = down.stride * table_columns_});
  epilogue_.activate(arguments.layer(1), destination, band.outputs * length, panel.first);
}

}  // namespace nybble::cpu
