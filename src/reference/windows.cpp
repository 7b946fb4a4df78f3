// Convolution and pooling.
#include <algorithm>

#include "reference/operations.h"

namespace nybble::reference {
namespace {

// The input coordinate under one tap of the window at output coordinate `at`. It may lie in the padding.
int64_t coordinate_under(const Window& window, size_t axis, int64_t at, int64_t tap) {
  return at * window.strides[axis] + tap * window.dilations[axis] - window.before[axis].value();
}

// For each tap of the window at an output pixel, the offset in x of the pixel that it reads; -1 for padding.
std::vector<int64_t> pixels_read(const Window& window, const Shape& x_shape, const Shape& pixel) {
  const Shape strides = dense_strides(x_shape);
  std::vector<int64_t> offsets;
  for_each_position(window.kernel, [&](int64_t, const Shape& tap) {
    Shape source = pixel;
    bool inside = true;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      int64_t& at = source[axis + 1];
      at = coordinate_under(window, axis, at, tap[axis]);
      inside = inside && at >= 0 && at < x_shape[axis + 1];
    }
    offsets.push_back(inside ? offset_of(source, strides) : -1);
  });
  return offsets;
}

// Rounding up can put taps beyond even the padding, and those never count.
int64_t taps_within_padding(const Window& window, const Shape& x_shape, const Shape& pixel) {
  int64_t count = 0;
  for_each_position(window.kernel, [&](int64_t, const Shape& tap) {
    bool within = true;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      within = within && coordinate_under(window, axis, pixel[axis + 1], tap[axis]) <
                             x_shape[axis + 1] + window.after[axis].value();
    }
    count += within ? 1 : 0;
  });
  return count;
}

Shape without_channels(const Shape& shape) { return {shape.begin(), shape.end() - 1}; }

std::vector<double> as_doubles(const Input& input) {
  std::vector<double> values(input.size);
  convert_elements(input.dtype, input.data, DType::float64, values.data(), input.size);
  return values;
}

}  // namespace

void run(const Conv& op, const Call& call) {
  const Output& y = call.outputs[0];
  std::vector<double> x = as_doubles(call.inputs[Conv::kX]);
  if (const Input* unit = call.optional(Conv::kUnit)) {
    const ByteGrid grid = {static_cast<float>(unit->real(0)), static_cast<float>(call.inputs[Conv::kZero].real(0))};
    const bool is_codes = call.inputs[Conv::kX].dtype == DType::uint8;
    for (double& value : x) value = is_codes ? value_of(value, grid) : evaluate(snap_to(grid), value);
  }
  const std::vector<double> weights = as_doubles(call.inputs[Conv::kWeights]);
  const Input* bias = call.optional(Conv::kBias);
  const Input* residual = call.optional(Conv::kResidual);
  const Input* slopes = call.optional(Conv::kSlopes);
  const Requantization& grids = op.requantization;
  const Input* gate = call.optional(Conv::kGate);
  const int64_t outputs = y.shape.back();
  const int64_t channels = call.inputs[Conv::kWeights].shape[1];
  const int64_t taps = element_count(op.window.kernel);

  for_each_position(without_channels(y.shape), [&](int64_t pixel_index, const Shape& pixel) {
    const std::vector<int64_t> sources = pixels_read(op.window, call.inputs[Conv::kX].shape, pixel);
    for (int64_t n = 0; n < outputs; ++n) {
      const int64_t first_channel = n / (outputs / op.groups) * channels;
      double sum = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        for (int64_t c = 0; c < channels && sources[tap] >= 0; ++c) {
          sum += x[sources[tap] + first_channel + c] * weights[(n * channels + c) * taps + tap];
        }
      }
      const int64_t index = pixel_index * outputs + n;
      if (bias != nullptr) sum += bias->real(n);
      sum = value_of(code_of(sum, grids.sum), grids.sum);
      if (residual != nullptr) sum += value_of(residual->real(index), grids.residual);
      const double activated = evaluate(op.activation, sum, slopes != nullptr ? slopes->real(n) : 0);
      const double code = code_of(gate != nullptr ? activated * gate->real(index) : activated, grids.output);
      y.set_real(index, grids.gives_codes ? code : value_of(code, grids.output));
    }
  });
}

void run(const Pool& op, const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  const int64_t channels = y.shape.back();
  for_each_position(without_channels(y.shape), [&](int64_t pixel_index, const Shape& pixel) {
    std::vector<int64_t> sources = pixels_read(op.window, x.shape, pixel);
    std::erase(sources, -1);
    const int64_t count =
        op.kind == Pool::Kind::average ? std::ssize(sources) : taps_within_padding(op.window, x.shape, pixel);
    for (int64_t c = 0; c < channels; ++c) {
      double largest = -kInfinity;
      double sum = 0;
      for (const int64_t source : sources) {
        largest = evaluate({Function::max}, largest, x.real(source + c));
        sum += x.real(source + c);
      }
      y.set_real(pixel_index * channels + c, op.kind == Pool::Kind::max ? largest : sum / static_cast<double>(count));
    }
  });
}

}  // namespace nybble::reference
