#include "gpu/unpacking.h"

#include <algorithm>
#include <bit>

#include "base/elements.h"
#include "base/half.h"
#include "base/shape.h"
#include "gpu/weight_layout.h"
#include "quant/bit_stream.h"

namespace nybble::gpu {
namespace {

// One row of a panel.
class PackedRow {
 public:
  PackedRow(const Tensor& packed, const WeightLayout& layout, int64_t row) : layout_(layout), format_(layout.format) {
    const int64_t place = layout.packed_row(row);
    column_ = packed.data() + place / kPanelRows * layout.panel_bytes() + place % kPanelRows * 4;
  }

  float factor() const { return std::bit_cast<float>(word(layout_.row_words - 1)); }

  // Element `index` of a run of floats.
  float number(int64_t first_word, int64_t index) const {
    if (format_.dtype == DType::float32) return std::bit_cast<float>(word(first_word + index));
    const auto bits = static_cast<uint16_t>(field(first_word, index, 16));
    return format_.dtype == DType::float16 ? half_to_float(bits) : bfloat_to_float(bits);
  }

  uint8_t code(int64_t k) const {
    const int low_bits = low_plane_bits(format_.bits);
    const auto part = [&](int first_word, int bits) {
      const PlaneField place = plane_field(static_cast<int>(k % kChunk), bits);
      return word(k / kChunk * format_.bits + first_word + place.word) >> place.shift & ((1U << bits) - 1);
    };
    return part(0, low_bits) | (format_.bits > low_bits ? part(low_bits, format_.bits - low_bits) << low_bits : 0);
  }

  Levels levels(int64_t k) const {
    const int64_t span = layout_.span == 0 ? 0 : k / layout_.span;
    const int64_t first = format_.symmetric ? span : 2 * span;
    if (format_.groups_per_block == 1)
      return {number(layout_.levels_word, first), format_.symmetric ? 0 : number(layout_.levels_word, first + 1)};
    const int64_t block = 2 * (span / format_.groups_per_block);
    const auto level = [&](int64_t which) {
      const uint32_t multiple = field(layout_.multiples_word, first + which, layout_.multiple_bits);
      return half_to_float(field(layout_.levels_word, block + which, 16)) * static_cast<int8_t>(multiple);
    };
    return {level(0), format_.symmetric ? 0 : level(1)};
  }

 private:
  uint32_t word(int64_t index) const { return load_unaligned<uint32_t>(column_ + index * kPanelRows * 4); }

  uint32_t field(int64_t first_word, int64_t index, int bits) const {
    return word(first_word + index * bits / 32) >> (index * bits % 32) & ((1U << bits) - 1);
  }

  const WeightLayout& layout_;
  const WeightFormat& format_;
  const std::byte* column_;
};

void unpack_floats(const PackedRow& packed, const WeightLayout& layout, int64_t row, Weights& weights) {
  const WeightShape& shape = layout.format.shape;
  for (int64_t tap = 0; tap < shape.taps; ++tap) {
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      store_double(weights.format.dtype, weights.data.mutable_data(), row * shape.depth() + channel * shape.taps + tap,
                   packed.number(0, tap * layout.padded_channels + channel));
    }
  }
}

void unpack_codes(const PackedRow& packed, const WeightLayout& layout, int64_t row, Weights& weights) {
  const WeightFormat& format = weights.format;
  const int64_t group = format.group == kWholeRow ? format.shape.channels : format.group;
  std::vector<uint8_t> codes;
  for (int64_t tap = 0; tap < format.shape.taps; ++tap) {
    const int64_t first_k = tap * layout.padded_channels;
    for (int64_t channel = 0; channel < format.shape.channels; ++channel)
      codes.push_back(packed.code(first_k + channel));
    for (int64_t channel = 0; channel < format.shape.channels; channel += group) {
      const Levels levels = packed.levels(first_k + channel);
      const int64_t index = row * format.groups_per_row() + format.group_of(tap, channel);
      store_double(format.dtype, weights.scales.mutable_data(), index, levels.scale);
      if (weights.offsets) store_double(format.dtype, weights.offsets->mutable_data(), index, levels.offset);
    }
  }
  write_bit_stream(codes, format.bits, weights.data.mutable_data(), row * weights.row_stride);
}

Weights empty_weights(const WeightFormat& format) {
  const WeightShape& shape = format.shape;
  if (!format.is_coded()) return Weights::from_floats(Tensor::zeros(format.dtype, {shape.size()}), shape);
  const auto levels = [&] { return Tensor::zeros(format.dtype, {shape.rows, format.groups_per_row()}); };
  return {.format = format,
          .data = Tensor::zeros(DType::uint8, {divide_up(shape.size() * format.bits, 8)}),
          .row_stride = shape.depth() * format.bits,
          .scales = levels(),
          .offsets = format.symmetric ? std::nullopt : std::optional(levels())};
}

}  // namespace

WeightFormat unpacked_format(const WeightFormat& packed) {
  WeightFormat format = packed;
  if (format.groups_per_block > 1) format.dtype = DType::float32;
  format.groups_per_block = 1;
  format.multiple_bits = 0;
  return format;
}

Weights unpack_weights(const Tensor& packed, const WeightFormat& format, int64_t layer_groups) {
  const WeightLayout layout(format, layer_groups);
  Weights weights = empty_weights(unpacked_format(format));
  for (int64_t row = 0; row < format.shape.rows; ++row) {
    const PackedRow source(packed, layout, row);
    (format.is_coded() ? unpack_codes : unpack_floats)(source, layout, row, weights);
    weights.row_factors.push_back(source.factor());
  }
  return weights;
}

}  // namespace nybble::gpu
