// The activations of a byte product. Each thread prepares what its own tasks read, so they stay in its cache and no
// thread waits for another. A pointwise layer has a scale for each pixel. Others have one for each line of the image,
// so that the pixels under a row of the kernel are one run. With a picture's few channels such a run is too short to
// repay its scaling, and each image has one scale.
#pragma once

#include "cpu/kernels/byte_panels.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/launch.h"
#include "cpu/micro/byte_product.h"

namespace nybble::cpu {

class ByteInputs {
 public:
  // Of a thread's latest task.
  struct Rows {
    int64_t first = -1;
    int64_t count = 0;
    const ByteRun* runs = nullptr;  // These are as ByteStrip's.
    const ByteRun* shared_levels = nullptr;
    bool has_zeros = false;
  };

  ByteInputs(const Problem& problem, const BytePanels& panels, const Routines& routines, int64_t most_rows,
             Scratch& scratch);

  // Before a thread's first task on an input, since scratch memory is left over from other steps.
  void forget(const Arguments& arguments, const Scratch& scratch, int slot) const {
    std::construct_at(scratch.get(arguments, rows_, slot));
  }
  void prepare(const Arguments& arguments, const Scratch& scratch, int64_t first, int64_t count, int slot) const;
  const Rows& prepared(const Arguments& arguments, const Scratch& scratch, int slot) const {
    return *scratch.get(arguments, rows_, slot);
  }
  // The input that rows from `first` on begin with, if it is read in order.
  std::span<const std::byte> input_of(const Arguments& arguments, int64_t first, int64_t count) const;

 private:
  struct CachedLine {
    int64_t number = -1;
    ByteRun run;  // From the start of its margin.
  };

  struct ImageGrid {
    int64_t image = -1;
    ByteGrid grid;
  };

  int64_t cached_line_count(int64_t most_rows) const;
  std::optional<ByteGrid> grid_of_image(const Arguments& arguments, int64_t image, ImageGrid& latest) const;
  void convert(const Quantizing& job, std::optional<ByteGrid> grid) const;
  ByteRun convert_line(const std::byte* source, std::optional<ByteGrid> grid, std::byte* codes) const;
  void list_pixels(const Arguments& arguments, const Scratch& scratch, const Rows& rows, ByteRun* runs, int slot) const;
  void list_lines(const Arguments& arguments, const Scratch& scratch, const Rows& rows, ByteRun* runs, int slot) const;

  const ByteProductRoutines& routines_;
  Geometry geometry_;
  bool is_pointwise_;
  bool has_grid_;
  bool is_codes_;
  int64_t channels_;
  int64_t source_pixel_bytes_;
  int64_t run_count_;
  bool reads_in_place_;
  bool has_image_grids_;
  int64_t margin_ = 0;         // Pixels of padding before each line.
  int64_t padded_width_ = 0;   // With the margins on both sides.
  int64_t padded_height_ = 0;  // Likewise, of an image.
  int64_t codes_stride_ = 0;   // From one pixel, or line, to the next.
  int64_t line_count_ = 0;     // A line's place in the cache is its number, counting the padding, modulo this.
  Scratch::Private<Rows> rows_;
  Scratch::Private<ImageGrid> image_grid_;
  Scratch::Private<ByteRun> runs_;  // And after them, the shared levels.
  Scratch::Private<CachedLine> lines_;
  Scratch::Private<std::byte> codes_;
};

}  // namespace nybble::cpu
