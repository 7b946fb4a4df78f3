#include "cpu/kernels/byte_inputs.h"

#include <cstring>

#include "cpu/kernels/conv_cost.h"

namespace nybble::cpu {
namespace {

int64_t extent_of(const Geometry::Axis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

// From the first tap of the first output to the last of the last.
int64_t reach_of(const Geometry::Axis& axis) { return (axis.output - 1) * axis.stride + extent_of(axis); }

void list_evenly(ByteRun first, int64_t stride, int64_t count, ByteRun* runs) {
  for (int64_t i = 0; i < count; ++i) runs[i] = {first.codes + i * stride, first.scale, first.zero};
}

}  // namespace

ByteInputs::ByteInputs(const Problem& problem, const BytePanels& panels, const Routines& routines, int64_t most_rows,
                       Scratch& scratch)
    : routines_(routines.bytes),
      geometry_(std::get<Conv>(problem.op).window, problem),
      is_pointwise_(is_pointwise(std::get<Conv>(problem.op).window)),
      has_grid_(problem.has_input(Conv::kUnit)),
      is_codes_(problem.inputs[Conv::kX].dtype == DType::uint8),
      channels_(problem.inputs[Conv::kX].shape.back()),
      source_pixel_bytes_(channels_ * problem.inputs[Conv::kX].element_bytes()),
      run_count_(panels.runs()),
      reads_in_place_(is_pointwise_ && is_codes_ && routines_.takes_plain_codes &&
                      channels_ % routines_.step_depth == 0),
      has_image_grids_(has_grid_ || (!is_pointwise_ && channels_ < kUnitDepth)),
      rows_(scratch.add_private<Rows>(1)),
      image_grid_(scratch.add_private<ImageGrid>(1)),
      runs_(scratch.add_private<ByteRun>((run_count_ + 1) * most_rows)) {
  if (reads_in_place_) return;
  if (is_pointwise_) {
    codes_stride_ = round_up(channels_, routines_.step_depth) * routines_.activation_bytes;
    codes_ = scratch.add_private<std::byte>(most_rows * codes_stride_ + kQuantizingSlack);
    return;
  }
  const Geometry::Axis& across = geometry_.width();
  margin_ = std::max<int64_t>(across.before, 0);
  padded_width_ = margin_ + std::max(across.input, reach_of(across) - across.before);
  padded_height_ = reach_of(geometry_.height());
  codes_stride_ = round_up(padded_width_ * channels_ * routines_.activation_bytes + kQuantizingSlack, kAlignment);
  line_count_ = cached_line_count(most_rows);
  lines_ = scratch.add_private<CachedLine>(line_count_);
  codes_ = scratch.add_private<std::byte>(line_count_ * codes_stride_);
}

// Enough that no two lines of one task share a place.
int64_t ByteInputs::cached_line_count(int64_t most_rows) const {
  const Geometry::Axis& down = geometry_.height();
  const int64_t further_lines = divide_up(most_rows - 1, geometry_.width().output);
  const int64_t further_images = std::min(divide_up(further_lines, down.output), geometry_.images() - 1);
  const int64_t spanned = further_lines * down.stride + (further_images + 1) * extent_of(down);
  return std::min(spanned, geometry_.images() * padded_height_);
}

void ByteInputs::prepare(const Arguments& arguments, const Scratch& scratch, int64_t first, int64_t count,
                         int slot) const {
  Rows& rows = *scratch.get(arguments, rows_, slot);
  if (rows.first == first && rows.count == count) return;
  if (rows.runs == nullptr) {
    std::uninitialized_value_construct_n(scratch.get(arguments, lines_, slot), line_count_);
    std::construct_at(scratch.get(arguments, image_grid_, slot));
  }
  ByteRun* const runs = scratch.get(arguments, runs_, slot);
  const ByteRun* const end = runs + run_count_ * count;
  rows = {first, count, runs, is_pointwise_ ? runs : has_image_grids_ ? end : nullptr};
  is_pointwise_ ? list_pixels(arguments, scratch, rows, runs, slot) : list_lines(arguments, scratch, rows, runs, slot);
  const auto levels = rows.shared_levels != nullptr ? std::span(rows.shared_levels, count) : std::span(rows.runs, end);
  rows.has_zeros = std::ranges::any_of(levels, [](const ByteRun& run) { return run.zero != 0; });
}

std::span<const std::byte> ByteInputs::input_of(const Arguments& arguments, int64_t first, int64_t count) const {
  if (!is_pointwise_ || geometry_.input_pixels() != geometry_.output_pixels()) return {};
  const auto bytes = static_cast<size_t>(std::min(count, geometry_.input_pixels() - first) * source_pixel_bytes_);
  return {arguments.inputs[Conv::kX] + first * source_pixel_bytes_, bytes};
}

std::optional<ByteGrid> ByteInputs::grid_of_image(const Arguments& arguments, int64_t image, ImageGrid& latest) const {
  if (has_grid_) return grid_of(arguments);
  if (!has_image_grids_) return std::nullopt;
  const int64_t size = geometry_.height().input * geometry_.width().input * channels_;
  if (latest.image != image)
    latest = {image, routines_.find_grid(arguments.input<float>(Conv::kX) + image * size, size)};
  return latest.grid;
}

void ByteInputs::convert(const Quantizing& job, std::optional<ByteGrid> grid) const {
  if (!grid) return routines_.quantize(job);
  (is_codes_ ? routines_.copy_codes : routines_.quantize_on_grid)(job, *grid);
}

void ByteInputs::list_pixels(const Arguments& arguments, const Scratch& scratch, const Rows& rows, ByteRun* runs,
                             int slot) const {
  const Pixels pixels(arguments.inputs[Conv::kX], source_pixel_bytes_, nullptr);
  const int64_t stride = geometry_.width().stride * source_pixel_bytes_;
  const std::optional<ByteGrid> grid = has_grid_ ? std::optional(grid_of(arguments)) : std::nullopt;
  geometry_.for_each_line(rows.first, rows.count, [&](int64_t line, int64_t first_x, int64_t count, int64_t done) {
    const std::byte* const x = geometry_.input_line(pixels, line, 0) + first_x * stride;
    if (!reads_in_place_) {
      std::byte* const codes = scratch.get(arguments, codes_, slot) + done * codes_stride_;
      return convert({x, stride, count, channels_, codes, codes_stride_, runs + done}, grid);
    }
    list_evenly({x, grid.value().unit, grid.value().zero}, stride, count, runs + done);
  });
}

// A line in the padding has no source.
ByteRun ByteInputs::convert_line(const std::byte* source, std::optional<ByteGrid> grid, std::byte* codes) const {
  const int64_t first = margin_ * channels_;
  const int64_t length = source != nullptr ? geometry_.width().input * channels_ : 0;
  ByteRun run;
  convert({source, 0, 1, length, codes + first * routines_.activation_bytes, 0, &run}, grid);
  const auto fill_margins = [&]<class Code>(Code* line) {
    const auto zero = static_cast<Code>(static_cast<int>(run.zero));
    std::fill(line, line + first, zero);
    std::fill(line + first + length, line + padded_width_ * channels_, zero);
  };
  routines_.activation_bytes == 1 ? fill_margins(reinterpret_cast<uint8_t*>(codes))
                                  : fill_margins(reinterpret_cast<int16_t*>(codes));
  return {codes, run.scale, run.zero};
}

void ByteInputs::list_lines(const Arguments& arguments, const Scratch& scratch, const Rows& rows, ByteRun* runs,
                            int slot) const {
  const Geometry::Axis& down = geometry_.height();
  const Geometry::Axis& across = geometry_.width();
  std::byte* const codes = scratch.get(arguments, codes_, slot);
  CachedLine* const cache = scratch.get(arguments, lines_, slot);
  const int64_t pixel_bytes = channels_ * routines_.activation_bytes;
  const int64_t runs_per_row = run_count_ / down.kernel;

  geometry_.for_each_line(rows.first, rows.count, [&](int64_t line, int64_t first_x, int64_t count, int64_t done) {
    const int64_t image = line / down.output;
    const std::optional<ByteGrid> grid = grid_of_image(arguments, image, *scratch.get(arguments, image_grid_, slot));
    ByteRun* listed = runs + done;
    ByteRun whole;
    for (int64_t kernel_row = 0; kernel_row < down.kernel; ++kernel_row) {
      const int64_t padded_y = line % down.output * down.stride + kernel_row * down.dilation;
      const int64_t y = padded_y - down.before;
      const bool is_inside = y >= 0 && y < down.input;
      const int64_t number = image * padded_height_ + padded_y;
      const int64_t place = number % line_count_;
      if (cache[place].number != number) {
        const int64_t offset = (image * down.input + y) * across.input * source_pixel_bytes_;
        const std::byte* const source = is_inside ? arguments.inputs[Conv::kX] + offset : nullptr;
        cache[place] = {number, convert_line(source, grid, codes + place * codes_stride_)};
      }
      whole = cache[place].run;
      for (int64_t tap = 0; tap < runs_per_row; ++tap, listed += rows.count) {
        const int64_t x = margin_ + first_x * across.stride + tap * across.dilation - across.before;
        list_evenly({whole.codes + x * pixel_bytes, is_inside ? whole.scale : 0, is_inside ? whole.zero : 0},
                    across.stride * pixel_bytes, count, listed);
      }
    }
    if (has_image_grids_) std::fill_n(listed, count, whole);
  });
}

}  // namespace nybble::cpu
