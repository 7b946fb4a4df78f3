#include "quant/weights.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/half.h"
#include "base/mapped_file.h"
#include "base/memory.h"
#include "base/shape.h"
#include "quant/bit_stream.h"

namespace nybble {
namespace {

constexpr int64_t kBatchBytes = 16 << 20;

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
  const int64_t group = format.scale.group == kWholeRow ? format.shape.channels : format.scale.group;
  size_t index = 0;
  for (int64_t tap = 0; tap < format.shape.taps; ++tap) {
    for (int64_t first = 0; first < format.shape.channels; first += group) {
      const Levels levels = weights.levels(row, format.group_of(tap, first));
      for (int64_t left = std::min(group, format.shape.channels - first); left > 0; --left, ++index) {
        values[index] = levels.scale * format.code.value(codes[index]) + levels.offset;
      }
    }
  }
}

const uint8_t* block_at(const Weights& weights, int64_t row, int64_t block) {
  return reinterpret_cast<const uint8_t*>(weights.data.data()) + row * weights.row_stride / 8 +
         block * weights.blocks->bytes;
}

int64_t row_bits(const Weights& weights) {
  const auto element_bits = static_cast<int64_t>(8 * size_of(weights.format.float_type()));
  return weights.row_stride * (weights.format.is_coded() ? 1 : element_bits);
}

// The bytes that hold nothing but rows [first, end) of a matrix whose rows lie one after another.
std::span<const std::byte> bytes_of_rows(const Tensor& tensor, int64_t bits_each, int64_t first, int64_t end) {
  const auto offset = [&](int64_t bits) { return std::min(bits / 8, static_cast<int64_t>(tensor.byte_size())); };
  const int64_t begin = offset(first * bits_each + 7);
  return {tensor.data() + begin, tensor.data() + std::max(begin, offset(end * bits_each))};
}

void release_rows(const Weights& weights, int64_t first, int64_t end) {
  if (!weights.format.is_coded() && weights.row_stride < weights.format.shape.depth()) return;
  const auto release = [&](std::span<const std::byte> bytes) {
    weights.is_disposable ? discard_pages(bytes) : release_mapped_pages(bytes);
  };
  release(bytes_of_rows(weights.data, row_bits(weights), first, end));
  if (!weights.format.is_coded() || weights.blocks != nullptr) return;
  const int64_t level_bits =
      weights.format.levels_per_row() * static_cast<int64_t>(8 * size_of(weights.format.float_type()));
  release(bytes_of_rows(weights.scales, level_bits, first, end));
  if (weights.offsets) release(bytes_of_rows(*weights.offsets, level_bits, first, end));
  if (weights.multiples) release(bytes_of_rows(*weights.multiples, 16 * weights.format.groups_per_row(), first, end));
}

}  // namespace

Tensor byte_view(const Tensor& tensor, int64_t first, int64_t count) {
  NYBBLE_ASSERT(first >= 0 && count >= 0 && first + count <= static_cast<int64_t>(tensor.byte_size()));
  return Tensor::borrow(DType::uint8, {count}, static_cast<const void*>(tensor.data() + first),
                        std::make_shared<Tensor>(tensor));
}

Weights Weights::from_floats(Tensor values, WeightShape shape) {
  NYBBLE_ASSERT(values.size() == shape.size());
  NYBBLE_ASSERT(values.dtype() == DType::float32 || is_half_width_float(values.dtype()));
  const WeightFormat format = {shape, WeightCode::floats(values.dtype())};
  return {.format = format,
          .data = std::move(values),
          .row_stride = shape.depth(),
          .tap_stride = 1,
          .channel_stride = shape.taps};
}

Weights Weights::from_transposed_floats(Tensor values, WeightShape shape) {
  NYBBLE_ASSERT(shape.taps == 1);
  Weights weights = from_floats(std::move(values), shape);
  weights.row_stride = 1;
  weights.channel_stride = shape.rows;
  return weights;
}

Weights Weights::from_blocks(const BlockType& type, Tensor bytes, WeightShape shape) {
  NYBBLE_ASSERT(shape.taps == 1 && shape.channels % type.weights == 0);
  const int64_t row_bytes = shape.channels / type.weights * type.bytes;
  NYBBLE_ASSERT(static_cast<int64_t>(bytes.byte_size()) == shape.rows * row_bytes);
  const WeightCode code = {type.bits, !type.symmetric, type.table, DType::float32, type.is_float8(), type.codebook};
  const int groups_per_block = type.multiple_bits != 0 ? type.weights / type.group : 1;
  const WeightScale scale = {type.scale_type, type.group, type.symmetric, groups_per_block, type.multiple_bits};
  Weights weights = {.format = {shape, code, scale}, .data = std::move(bytes), .row_stride = 8 * row_bytes};
  if (type.is_float8()) {
    weights.scales = Tensor::from(std::vector(shape.rows, 1.0f), {shape.rows, 1}).to(type.scale_type);
  } else {
    weights.blocks = &type;
  }
  weights.multiply_by(type.factor);
  return weights;
}

Weights Weights::stacked(std::vector<Weights> matrices) {
  WeightFormat format = matrices.front().format;
  const auto is_symmetric = [](const Weights& matrix) { return matrix.format.scale.symmetric; };
  format.scale.symmetric = std::ranges::all_of(matrices, is_symmetric);
  for (const Weights& matrix : matrices) {
    WeightFormat own = matrix.format;
    own.scale.symmetric = format.scale.symmetric;
    own.scale.dtype = format.scale.dtype;
    if (own != format) {
      fail("one layer has experts in {} and in {}. Use a model whose experts are stored alike, or --requantize.",
           format.text(), matrix.format.text());
    }
  }
  format.shape.rows *= std::ssize(matrices);
  return {.format = format, .stack = std::move(matrices)};
}

void Weights::multiply_by(float factor) {
  if (factor == 1) return;
  row_factors.resize(format.shape.rows, 1);
  for (float& own : row_factors) own *= factor;
}

Weights Weights::slice_rows(int64_t first, int64_t count) const {
  NYBBLE_ASSERT(!format.is_coded() && first >= 0 && first + count <= format.shape.rows);
  const int64_t row_bytes = row_bits(*this) / 8;
  const int64_t bytes = static_cast<int64_t>(data.byte_size()) - (format.shape.rows - count) * row_bytes;
  Weights slice = *this;
  slice.format.shape.rows = count;
  slice.data =
      Tensor::borrow(data.dtype(), {bytes / static_cast<int64_t>(size_of(data.dtype()))},
                     static_cast<const void*>(data.data() + first * row_bytes), std::make_shared<Tensor>(data));
  if (!row_factors.empty()) slice.row_factors.assign(row_factors.begin() + first, row_factors.begin() + first + count);
  return slice;
}

void Weights::read_row(int64_t row, std::span<float> values) const {
  NYBBLE_ASSERT(std::ssize(values) == format.shape.depth());
  if (format.is_coded()) {
    decode_row(*this, row, values);
  } else if (format.float_type() == DType::float16) {
    read_floats<uint16_t>(*this, row, values.data(), half_to_float);
  } else if (format.float_type() == DType::bfloat16) {
    read_floats<uint16_t>(*this, row, values.data(), bfloat_to_float);
  } else {
    read_floats<float>(*this, row, values.data(), [](float value) { return value; });
  }
}

Weights Weights::decoded() const {
  const WeightShape& shape = format.shape;
  Weights floats = from_floats(Tensor::zeros(DType::float32, {shape.size()}), shape);
  floats.tap_stride = shape.channels;
  floats.channel_stride = 1;
  floats.row_factors = row_factors;
  for (int64_t row = 0; row < shape.rows; ++row)
    read_row(row, floats.data.mutable_values<float>().subspan(row * shape.depth(), shape.depth()));
  return floats;
}

void Weights::read_codes(int64_t row, std::span<uint8_t> codes) const {
  NYBBLE_ASSERT(format.is_coded() && std::ssize(codes) == format.shape.depth());
  if (blocks == nullptr) return read_bit_stream(data.data(), row * row_stride, format.code.bits, codes);
  const uint8_t* block = block_at(*this, row, 0);
  for (size_t first = 0; first < codes.size(); first += blocks->weights, block += blocks->bytes)
    blocks->read_codes(block, &codes[first]);
}

BlockLevels Weights::block_levels(int64_t row, int64_t block) const {
  if (!multiples) return blocks->read_levels(block_at(*this, row, block));
  const int64_t index = row * format.levels_per_row() + block;
  BlockLevels levels = {load_unaligned<uint16_t>(scales.data() + 2 * index),
                        load_unaligned<uint16_t>(offsets.value().data() + 2 * index)};
  const std::byte* pair = multiples->data() + 2 * index * format.scale.groups_per_block;
  for (int group = 0; group < format.scale.groups_per_block; ++group, pair += 2) {
    levels.multiples[group] = static_cast<int8_t>(pair[0]);
    levels.offset_multiples[group] = static_cast<int8_t>(pair[1]);
  }
  return levels;
}

Levels Weights::levels(int64_t row, int64_t group) const {
  if (blocks != nullptr && blocks->read_scale != nullptr) {
    const int64_t groups = blocks->weights / blocks->group;
    return {blocks->read_scale(block_at(*this, row, group / groups), static_cast<int>(group % groups))};
  }
  if (has_block_levels()) {
    const BlockLevels stored = block_levels(row, group / format.scale.groups_per_block);
    const int64_t within = group % format.scale.groups_per_block;
    return {half_to_float(stored.scale) * static_cast<float>(stored.multiples[within]),
            half_to_float(stored.offset) * static_cast<float>(stored.offset_multiples[within])};
  }
  const int64_t index = row * format.groups_per_row() + group;
  const auto at = [index](const Tensor& tensor) { return load_double(tensor.dtype(), tensor.data(), index); };
  const double scale = at(scales);
  double offset = offsets ? at(*offsets) : 0;
  if (zeros) offset += scale * (middle_code(format.code.bits) - at(*zeros));
  return {static_cast<float>(scale), static_cast<float>(offset)};
}

void Weights::consume(int64_t count, int64_t rows_each, FunctionRef<void(int64_t first, int64_t end)> visit) const {
  const int64_t batch = divide_up(8 * kBatchBytes, std::max<int64_t>(rows_each * row_bits(*this), 1));
  for (int64_t first = 0; first < count; first += batch) {
    const int64_t end = std::min(count, first + batch);
    visit(first, end);
    release_rows(*this, first * rows_each, end * rows_each);
  }
}

int64_t Weights::stored_bytes() const {
  size_t bytes = row_factors.size() * sizeof(float);
  for (const Weights& matrix : stack) bytes += matrix.stored_bytes();
  if (!stack.empty()) return static_cast<int64_t>(bytes);
  if (!format.is_coded()) return static_cast<int64_t>(bytes + format.shape.size() * size_of(format.float_type()));
  if (blocks != nullptr) return static_cast<int64_t>(bytes + data.byte_size());
  bytes += divide_up(format.shape.size() * format.code.bits, 8) + scales.byte_size();
  if (zeros) bytes += zeros->byte_size();
  if (offsets) bytes += offsets->byte_size();
  if (multiples) bytes += multiples->byte_size();
  return static_cast<int64_t>(bytes);
}

}  // namespace nybble
