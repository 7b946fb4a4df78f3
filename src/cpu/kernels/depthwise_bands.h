// A depthwise layer that runs inside the tasks of the convolution before it. A task is a band of the image and some
// panels. Each panel's outputs for the band go to a buffer in the cache, where the depthwise layer reads them at once,
// so the tensor between the two, which is the largest in a MobileNet's block, never exists.
#pragma once

#include <optional>
#include <vector>

#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/depthwise_filters.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/tiling.h"

namespace nybble::cpu {

class DepthwiseBands {
 public:
  static bool can_follow(const Problem& first, const Problem& depthwise, const Target& target);
  // Whether it can, and is faster for it. The batch has no say, or a smaller one could need more memory.
  static bool pays(const Problem& first, const Problem& depthwise, const Target& target);

  // With `keeps_outputs`, a task has every panel, and the depthwise layer's outputs stay in a buffer too.
  DepthwiseBands(const Problem& first, const Problem& depthwise, const PanelGrid& grid, const Target& target,
                 Scratch& scratch, bool keeps_outputs = false);

  // These are of the first layer. Neighbouring bands both compute the rows that both read.
  int64_t tasks() const { return bands() * pieces_; }
  int64_t most_rows() const { return lines_read(band_lines_) * geometry_.width().input; }
  bool gives_rows_to_one_task() const { return pieces_ == 1; }
  Tiling::Task operator[](int64_t task) const;

  const float* filters(const Arguments& arguments, const Scratch& scratch) const;
  // Gives the buffer, [rows][grid.width].
  float* begin_task(const Arguments& arguments, const Scratch& scratch, int64_t task, int slot) const;
  void finish_panel(const Arguments& arguments, const Scratch& scratch, const float* filters, int64_t task,
                    const PanelGrid::Panel& panel, int slot) const;

  struct Kept {
    int64_t first_row;
    int64_t rows;
    float* outputs;
  };
  int64_t most_kept_rows() const { return band_lines_ * geometry_.width().output; }
  Kept kept(const Arguments& arguments, const Scratch& scratch, int64_t task, int slot) const;

 private:
  struct Band {
    int64_t image;
    int64_t first_output;  // These count lines.
    int64_t outputs;
    int64_t top;  // The first line that it reads, which may be padding.
    int64_t first_input;
    int64_t end_input;
  };

  int64_t bands_per_image() const { return divide_up(geometry_.height().output, band_lines_); }
  int64_t bands() const { return geometry_.images() * bands_per_image(); }
  int64_t lines_read(int64_t outputs) const;
  Band band_of(int64_t task) const;

  const DepthwiseRoutine& routine_;
  Geometry geometry_;
  PanelGrid grid_;
  int64_t band_lines_;
  int64_t pieces_;
  int64_t table_columns_;
  ConvEpilogue epilogue_;
  DepthwiseFilters filters_;
  std::vector<float> zeros_;
  Scratch::Private<float> buffer_;
  std::optional<Scratch::Private<float>> kept_;
  Scratch::Private<const std::byte*> table_;  // Of the buffer's pixels, [lines read][table_columns_].
};

}  // namespace nybble::cpu
