#include "quant/weights.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/half.h"
#include "base/shape.h"
#include "quant/bit_stream.h"

namespace nybble {
namespace {

template <class Stored, class Widen>
void read_floats(const Weights& weights, int64_t row, float* values, const Widen& widen) {
  const WeightShape& shape = weights.format.shape;
  for (int64_t tap = 0; tap < shape.taps; ++tap) {
    const int64_t first = row * weights.row_stride + tap * weights.tap_stride;
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      const int64_t index = first + channel * weights.channel_stride;
      *values++ = widen(load_unaligned<Stored>(weights.data.data() + index * sizeof(Stored)));
    }
  }
}

void decode_row(const Weights& weights, int64_t row, std::span<float> values) {
  const WeightFormat& format = weights.format;
  std::vector<uint8_t> codes(values.size());
  weights.read_codes(row, codes);
  const int64_t group = format.group == kWholeRow ? format.shape.channels : format.group;
  size_t index = 0;
  for (int64_t tap = 0; tap < format.shape.taps; ++tap) {
    for (int64_t first = 0; first < format.shape.channels; first += group) {
      const Levels levels = weights.levels(row, format.group_of(tap, first));
      for (int64_t left = std::min(group, format.shape.channels - first); left > 0; --left, ++index) {
        values[index] = levels.scale * static_cast<float>(codes[index] - middle_code(format.bits)) + levels.offset;
      }
    }
  }
}

}  // namespace

int64_t WeightFormat::groups_per_row() const {
  return group == kWholeRow ? 1 : shape.taps * divide_up(shape.channels, group);
}

int64_t WeightFormat::group_of(int64_t tap, int64_t channel) const {
  return group == kWholeRow ? 0 : tap * divide_up(shape.channels, group) + channel / group;
}

std::string WeightFormat::text() const {
  if (is_coded()) {
    return fmt::format("q{}/{}{}", bits, group == kWholeRow ? "row" : std::to_string(group),
                       symmetric ? " symmetric" : "");
  }
  if (dtype == DType::bfloat16) return "bf16";
  return dtype == DType::float16 ? "fp16" : "fp32";
}

Weights Weights::from_floats(Tensor values, WeightShape shape) {
  NYBBLE_ASSERT(values.size() == shape.size());
  NYBBLE_ASSERT(values.dtype() == DType::float32 || is_half_width_float(values.dtype()));
  const WeightFormat format = {.shape = shape, .dtype = values.dtype()};
  return {.format = format,
          .data = std::move(values),
          .row_stride = shape.depth(),
          .tap_stride = 1,
          .channel_stride = shape.taps};
}

void Weights::read_row(int64_t row, std::span<float> values) const {
  NYBBLE_ASSERT(std::ssize(values) == format.shape.depth());
  if (format.is_coded()) {
    decode_row(*this, row, values);
  } else if (format.dtype == DType::float16) {
    read_floats<uint16_t>(*this, row, values.data(), half_to_float);
  } else if (format.dtype == DType::bfloat16) {
    read_floats<uint16_t>(*this, row, values.data(), bfloat_to_float);
  } else {
    read_floats<float>(*this, row, values.data(), [](float value) { return value; });
  }
}

void Weights::read_codes(int64_t row, std::span<uint8_t> codes) const {
  NYBBLE_ASSERT(format.is_coded() && std::ssize(codes) == format.shape.depth());
  read_bit_stream(data.data(), row * row_stride, format.bits, codes);
}

Levels Weights::levels(int64_t row, int64_t group) const {
  const int64_t index = row * format.groups_per_row() + group;
  const auto at = [index](const Tensor& tensor) { return load_double(tensor.dtype(), tensor.data(), index); };
  const double scale = at(scales);
  double offset = offsets ? at(*offsets) : 0;
  if (zeros) offset += scale * (middle_code(format.bits) - at(*zeros));
  return {static_cast<float>(scale), static_cast<float>(offset)};
}

int64_t Weights::stored_bytes() const {
  size_t bytes = row_factors.size() * sizeof(float);
  if (!format.is_coded()) return static_cast<int64_t>(bytes + format.shape.size() * size_of(format.dtype));
  bytes += divide_up(format.shape.size() * format.bits, 8) + scales.byte_size();
  if (zeros) bytes += zeros->byte_size();
  if (offsets) bytes += offsets->byte_size();
  return static_cast<int64_t>(bytes);
}

}  // namespace nybble
