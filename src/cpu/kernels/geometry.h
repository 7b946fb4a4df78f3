#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "plan/problem.h"

namespace nybble::cpu {

// Where a step's input pixels are, and what stands in for those in the padding.
struct Pixels {
  const std::byte* first = nullptr;
  int64_t bytes = 0;
  const std::byte* padding = nullptr;

  Pixels(const void* first_pixel, int64_t pixel_bytes, const void* padding_pixel)
      : first(static_cast<const std::byte*>(first_pixel)),
        bytes(pixel_bytes),
        padding(static_cast<const std::byte*>(padding_pixel)) {}
};

// A window over images, always as depth x height x width. Pixels and lines are numbered through the whole batch.
class Geometry {
 public:
  struct Axis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t before = 0;
    int64_t after = 0;
  };

  Geometry(const Window& window, const Problem& problem);

  const Axis& axis(size_t index) const { return axes_[index]; }
  const Axis& height() const { return axes_[1]; }
  const Axis& width() const { return axes_[2]; }
  int64_t images() const { return images_; }
  int64_t input_pixels() const { return images_ * axes_[0].input * axes_[1].input * axes_[2].input; }
  int64_t output_lines() const { return images_ * axes_[0].output * axes_[1].output; }
  int64_t output_pixels() const { return output_lines() * width().output; }
  int64_t kernel_rows() const { return axes_[0].kernel * axes_[1].kernel; }
  int64_t taps() const { return kernel_rows() * width().kernel; }

  // The first pixel of the input line that one row of the kernel covers for an output line; null in the padding.
  const std::byte* input_line(const Pixels& pixels, int64_t output_line, int64_t kernel_row) const;

  // Fills an indirection table, [taps][count], for `count` output pixels.
  void fill_table(const Pixels& pixels, int64_t first, int64_t count, const std::byte** table) const;

  // Calls visit(output line, first x, count, how many pixels came before) for each line that the pixels lie on.
  template <class Visit>
  void for_each_line(int64_t first, int64_t count, const Visit& visit) const {
    int64_t line = first / width().output;
    for (int64_t done = 0, x = first % width().output; done < count; ++line, x = 0) {
      const int64_t length = std::min(count - done, width().output - x);
      visit(line, x, length, done);
      done += length;
    }
  }

 private:
  std::array<Axis, kMostSpatialAxes> axes_;
  int64_t images_ = 1;
};

// Converts the float pixels that `table` lists into `converted`, and lists those in their place. Calls
// convert(first pixel, count, where to) for each run of neighbours.
template <class Convert>
void convert_listed(const Pixels& floats, std::span<const std::byte*> table, std::byte* converted, int64_t pixel_bytes,
                    const Convert& convert) {
  for (size_t row = 0; row < table.size();) {
    const std::byte* const first = table[row];
    if (first == floats.padding) {
      ++row;
      continue;
    }
    int64_t count = 0;
    for (; row < table.size() && table[row] != floats.padding && table[row] == first + count * floats.bytes; ++row)
      table[row] = converted + count++ * pixel_bytes;
    convert(reinterpret_cast<const float*>(first), count, converted);
    converted += count * pixel_bytes;
  }
}

// Lists `count` pixels of a line of `width`, from `first_x` in steps of `step`. A null line is all padding.
void fill_line(const Pixels& pixels, const std::byte* line, int64_t width, int64_t first_x, int64_t step, int64_t count,
               const std::byte** table);

}  // namespace nybble::cpu
