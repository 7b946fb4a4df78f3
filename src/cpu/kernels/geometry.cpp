#include "cpu/kernels/geometry.h"

namespace nybble::cpu {
namespace {

// The input coordinate that `at` reads under `tap`; -1 in the padding.
int64_t source(const Geometry::Axis& axis, int64_t at, int64_t tap) {
  const int64_t position = at * axis.stride + tap * axis.dilation - axis.before;
  return position >= 0 && position < axis.input ? position : -1;
}

}  // namespace

Geometry::Geometry(const Window& window, const Problem& problem) {
  const Operand& x = problem.inputs[0];
  bool is_pointwise = true;
  for (size_t i = 0; i < window.rank(); ++i) {
    Axis& axis = axes_[kMostSpatialAxes - window.rank() + i];
    axis = {x.shape[i + 1],      problem.outputs[0].shape[i + 1], window.kernel[i],       window.strides[i],
            window.dilations[i], window.before[i].value(),        window.after[i].value()};
    is_pointwise = is_pointwise && axis.kernel == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  }
  if (is_pointwise) {  // Every pixel of the batch is then on one line.
    const int64_t pixels = x.span_size(0, x.shape.size() - 1);
    axes_ = {Axis(), Axis(), Axis{.input = pixels, .output = pixels}};
  } else {
    images_ = x.shape[0];
  }
}

const std::byte* Geometry::input_line(const Pixels& pixels, int64_t output_line, int64_t kernel_row) const {
  const Axis& depth = axes_[0];
  const int64_t plane = output_line / height().output;
  const int64_t z = source(depth, plane % depth.output, kernel_row / height().kernel);
  const int64_t y = source(height(), output_line % height().output, kernel_row % height().kernel);
  if (z < 0 || y < 0) return nullptr;
  return pixels.first + ((plane / depth.output * depth.input + z) * height().input + y) * width().input * pixels.bytes;
}

void Geometry::fill_table(const Pixels& pixels, int64_t first, int64_t count, const std::byte** table) const {
  const Axis& across = width();
  for_each_line(first, count, [&](int64_t output_line, int64_t first_x, int64_t length, int64_t done) {
    const std::byte** entries = table + done;
    for (int64_t kernel_row = 0; kernel_row < kernel_rows(); ++kernel_row) {
      const std::byte* line = input_line(pixels, output_line, kernel_row);
      for (int64_t tap = 0; tap < across.kernel; ++tap, entries += count) {
        fill_line(pixels, line, across.input, first_x * across.stride + tap * across.dilation - across.before,
                  across.stride, length, entries);
      }
    }
  });
}

void fill_line(const Pixels& pixels, const std::byte* line, int64_t width, int64_t first_x, int64_t step, int64_t count,
               const std::byte** table) {
  const std::byte** const end = table + count;
  const int64_t pixel_bytes = pixels.bytes;
  if (line != nullptr) {
    int64_t x = first_x;
    for (; table != end && x < 0; x += step) *table++ = pixels.padding;
    for (; table != end && x < width; x += step) *table++ = line + x * pixel_bytes;
  }
  std::fill(table, end, pixels.padding);
}

}  // namespace nybble::cpu
