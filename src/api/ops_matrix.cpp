// Makes a QuantizedMatrix from a caller's tensors.
#include <algorithm>
#include <cmath>

#include "api/packed_matrix.h"
#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "quant/bit_stream.h"
#include "quant/quantize.h"
#include "runtime/backends.h"

namespace nybble::ops {
namespace {

WeightShape weight_shape_of(const Shape& shape) {
  if ((shape.size() != 2 && shape.size() != 4) || element_count(shape) == 0) {
    fail("the weights have the shape {}. Give [outputs, inputs], or [outputs, inputs / groups, height, width].",
         shape_text(shape));
  }
  return {shape[0], element_count(std::span(shape).subspan(2)), shape[1]};
}

Quantization quantization_of(const MatrixOptions& options) {
  if (std::ranges::count(kCodeWidths, options.bits) == 0)
    fail("weights cannot have {} bits. Give 2, 3, 4, 5, 6 or 8.", options.bits);
  if (options.group != Options::kPerChannel && options.group < kSmallestGroup) {
    fail("a group of {} weights is too small. Give {} or more, or {} for one group per output.", options.group,
         kSmallestGroup, Options::kPerChannel);
  }
  return {options.bits, options.group == Options::kPerChannel ? kWholeRow : options.group, options.symmetric};
}

Tensor checked_levels(std::string_view name, const Tensor& levels, const WeightFormat& format) {
  const Shape shape = {format.shape.rows, format.groups_per_row()};
  if (levels.shape() != shape && (shape[1] != 1 || levels.shape() != Shape{shape[0]})) {
    fail("the {} have the shape {}. Give {}: one for each group of each output.", name, shape_text(levels.shape()),
         shape_text(shape));
  }
  if (!std::ranges::all_of(to_vector<float>(levels), [](float level) { return std::isfinite(level); }))
    fail("one of the {} is NaN or infinite. Give finite ones.", name);
  return levels.to(levels.dtype() == DType::float16 ? DType::float16 : DType::float32).reshaped(shape);
}

void write_codes(const Tensor& codes, Weights& weights) {
  const auto [rows, taps, channels] = weights.format.shape;
  const int bits = weights.format.code.bits;
  if (codes.dtype() != DType::uint8) fail("the codes are {}. Give a uint8 for each weight.", name_of(codes.dtype()));
  const std::span<const uint8_t> all = codes.values<uint8_t>();
  if (const int largest = std::ranges::max(all); largest >> bits != 0)
    fail("the code {} does not fit in {} bits. Give a uint8 for each weight, not packed ones.", largest, bits);
  weights.row_stride = round_up(taps * channels * bits, 8);
  weights.data = Tensor::zeros(DType::uint8, {rows, weights.row_stride / 8});
  std::vector<uint8_t> of_row(taps * channels);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = 0; channel < channels; ++channel)
        of_row[tap * channels + channel] = all[(row * channels + channel) * taps + tap];
    }
    write_bit_stream(of_row, bits, weights.data.mutable_data(), row * weights.row_stride);
  }
}

}  // namespace

QuantizedMatrix QuantizedMatrix::from_floats(const Tensor& weights, const MatrixOptions& options,
                                             const KernelOptions& kernel) {
  return in_context("from_floats", [&] {
    const WeightShape shape = weight_shape_of(weights.shape());
    if (!is_float(weights.dtype()))
      fail("the weights are {}. Give floats, or use from_codes.", name_of(weights.dtype()));
    Quantization quantization = quantization_of(options);
    if (shape.channels < kSmallestGroup) quantization.group = kWholeRow;
    const Tensor values = weights.dtype() == DType::float64 ? weights.to(DType::float32) : weights;
    Weights codes =
        quantize(Weights::from_floats(values, shape), quantization, runtime::resolve_threads(kernel.threads));
    return QuantizedMatrix(
        std::make_shared<const Packed>(std::move(codes), weights.shape(), options.precision, kernel));
  });
}

QuantizedMatrix QuantizedMatrix::from_codes(const Tensor& codes, const Tensor& scales,
                                            const std::optional<Tensor>& zeros, const MatrixOptions& options,
                                            const KernelOptions& kernel) {
  return in_context("from_codes", [&] {
    Weights weights = {.format = quantized_format(weight_shape_of(codes.shape()), quantization_of(options))};
    if (!is_float(scales.dtype())) fail("the scales are {}. Give floats.", name_of(scales.dtype()));
    weights.scales = checked_levels("scales", scales, weights.format);
    if (zeros) weights.zeros = checked_levels("zeros", *zeros, weights.format);
    weights.format.scale.dtype = weights.scales.dtype();
    weights.format.scale.symmetric = !zeros;
    write_codes(codes, weights);
    return QuantizedMatrix(
        std::make_shared<const Packed>(std::move(weights), codes.shape(), options.precision, kernel));
  });
}

const Shape& QuantizedMatrix::shape() const { return packed_->shape(); }
int QuantizedMatrix::bits() const { return packed_->bits(); }
int64_t QuantizedMatrix::weight_bytes() const { return packed_->weight_bytes(); }
Tensor QuantizedMatrix::dequantize() const { return packed_->decoded(); }

}  // namespace nybble::ops
