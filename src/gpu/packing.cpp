#include "gpu/packing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/half.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "gpu/weight_layout.h"

namespace nybble::gpu {
namespace {

// The power of two that brings a row's largest value to the top of fp16's range.
float half_range_factor(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return largest == 0 ? 1 : std::ldexp(1.0f, std::max(std::ilogb(largest) - 14, -100));
}

// Levels in fp16 are never made smaller, which might round them.
float half_levels_divisor(std::span<const float> levels) { return std::min(half_range_factor(levels), 1.0f); }

bool has_exact_half_levels(const Weights& weights) {
  if (weights.keeps_wide_levels) return false;
  if (weights.format.float_type() == DType::float16 && !weights.zeros) return true;
  std::vector<float> values;
  for (int64_t row = 0; row < weights.format.shape.rows; ++row) {
    values.clear();
    for (int64_t group = 0; group < weights.format.groups_per_row(); ++group) {
      const Levels levels = weights.levels(row, group);
      values.insert(values.end(), {levels.scale, levels.offset});
    }
    const float divisor = half_levels_divisor(values);
    const auto is_half = [&](float value) { return half_to_float(float_to_half(value / divisor)) == value / divisor; };
    if (!std::ranges::all_of(values, is_half)) return false;
  }
  return true;
}

WeightFormat packed_format(const Weights& weights, Precision precision) {
  WeightFormat format = weights.format;
  if (format.is_coded()) {
    format.scale.dtype = has_exact_half_levels(weights) ? DType::float16 : DType::float32;
  } else {
    format.code.dtype = packed_float_type(format.code.dtype, precision);
  }
  return format;
}

// `Bits` bits of each of a chunk's codes, from bit `shift` up.
template <int Bits>
void pack_plane(const uint8_t* codes, int shift, uint32_t* words) {
  constexpr int kFields = 32 / Bits;
  for (int word = 0; word < Bits; ++word, codes += kFields) {
    uint32_t packed = 0;
    for (int i = 0; i < kFields; ++i) packed |= (codes[i] >> shift & ((1U << Bits) - 1)) << plane_field(i, Bits).shift;
    words[word] = packed;
  }
}

void pack_plane(const uint8_t* codes, int shift, int bits, uint32_t* words) {
  if (bits == 1) pack_plane<1>(codes, shift, words);
  if (bits == 2) pack_plane<2>(codes, shift, words);
  if (bits == 4) pack_plane<4>(codes, shift, words);
  if (bits == 8) pack_plane<8>(codes, shift, words);
}

// Makes one row's words at a time.
class RowPacker {
 public:
  RowPacker(const Weights& weights, const WeightLayout& layout)
      : weights_(weights), layout_(layout), format_(layout.format), words_(layout.row_words) {}

  // Unless it `has_bulk`, the words before the levels are left as zeros.
  std::span<const uint32_t> pack(int64_t row, bool has_bulk) {
    std::ranges::fill(words_, 0);
    float factor = weights_.row_factor(row);
    if (has_bulk && format_.is_coded()) pack_codes(row);
    if (has_bulk && !format_.is_coded()) factor *= pack_floats(row);
    if (format_.is_coded()) factor *= format_.scale.has_two_levels() ? pack_block_levels(row) : pack_levels(row);
    words_.back() = std::bit_cast<uint32_t>(factor);
    return words_;
  }

 private:
  // Field `index` of a run of fields that starts at a word.
  void put(int64_t first_word, int64_t index, int bits, uint32_t value) {
    words_[first_word + index * bits / 32] |= (value & ~0U >> (32 - bits)) << (index * bits % 32);
  }

  void put_float(DType dtype, int64_t first_word, int64_t index, float value) {
    if (dtype == DType::float32) return put(first_word, index, 32, std::bit_cast<uint32_t>(value));
    put(first_word, index, 16, dtype == DType::float16 ? float_to_half(value) : float_to_bfloat(value));
  }

  // Returns what the weights were divided by.
  float pack_floats(int64_t row) {
    values_.resize(format_.shape.depth());
    weights_.read_row(row, values_);
    const float factor = format_.float_type() != weights_.format.float_type() ? half_range_factor(values_) : 1;
    const float* value = values_.data();
    for (int64_t tap = 0; tap < format_.shape.taps; ++tap) {
      for (int64_t channel = 0; channel < format_.shape.channels; ++channel)
        put_float(format_.float_type(), 0, tap * layout_.padded_channels + channel, *value++ / factor);
    }
    return factor;
  }

  void pack_codes(int64_t row) {
    const int64_t channels = format_.shape.channels;
    codes_.resize(format_.shape.depth());
    weights_.read_codes(row, codes_);
    padded_codes_.resize(round_up(layout_.depth, kChunk));
    for (int64_t tap = 0; tap < format_.shape.taps; ++tap)
      std::copy_n(codes_.begin() + tap * channels, channels, padded_codes_.begin() + tap * layout_.padded_channels);

    const int low_bits = low_plane_bits(format_.code.bits);
    const int high_bits = format_.code.bits - low_bits;
    uint32_t* chunk = words_.data();
    for (size_t first = 0; first < padded_codes_.size(); first += kChunk, chunk += format_.code.bits) {
      pack_plane(&padded_codes_[first], 0, low_bits, chunk);
      pack_plane(&padded_codes_[first], low_bits, high_bits, chunk + low_bits);
    }
  }

  // Stores `values_` as the row's levels, and returns what they were divided by.
  float put_levels(DType dtype) {
    const float factor = dtype == DType::float16 ? half_levels_divisor(values_) : half_range_factor(values_);
    for (int64_t i = 0; i < std::ssize(values_); ++i) put_float(dtype, layout_.levels_word, i, values_[i] / factor);
    return factor;
  }

  float pack_levels(int64_t row) {
    const int64_t each = format_.scale.symmetric ? 1 : 2;
    values_.assign(layout_.spans * each, 0);
    for (int64_t span = 0; span < layout_.spans; ++span) {
      const int64_t k = span * layout_.span;
      const int64_t tap = k / std::max<int64_t>(layout_.padded_channels, 1);
      const int64_t channel = k - tap * layout_.padded_channels;
      if (tap >= format_.shape.taps || channel >= format_.shape.channels) continue;
      const Levels levels = weights_.levels(row, format_.group_of(tap, channel));
      values_[each * span] = levels.scale;
      if (!format_.scale.symmetric) values_[each * span + 1] = levels.offset;
    }
    return put_levels(format_.float_type());
  }

  float pack_block_levels(int64_t row) {
    values_.clear();
    int64_t field = 0;
    for (int64_t block = 0; block < layout_.spans / format_.scale.groups_per_block; ++block) {
      const BlockLevels levels = weights_.block_levels(row, block);
      values_.insert(values_.end(), {half_to_float(levels.scale), half_to_float(levels.offset)});
      for (int group = 0; group < format_.scale.groups_per_block; ++group) {
        put(layout_.multiples_word, field++, layout_.multiple_bits, levels.multiples[group]);
        if (!format_.scale.symmetric)
          put(layout_.multiples_word, field++, layout_.multiple_bits, levels.offset_multiples[group]);
      }
    }
    return put_levels(DType::float16);
  }

  const Weights& weights_;
  const WeightLayout& layout_;
  const WeightFormat& format_;
  std::vector<uint32_t> words_;
  std::vector<float> values_;
  std::vector<uint8_t> codes_;
  std::vector<uint8_t> padded_codes_;
};

}  // namespace

PackedWeights pack_weights(const Weights& weights, int64_t layer_groups, Precision precision, int threads,
                           const BulkPacker& bulk_packer) {
  const WeightLayout layout(packed_format(weights, precision), layer_groups);
  const Tensor memory = Tensor::zeros(DType::uint32, {layout.panels(), layout.row_words, kPanelRows});
  const std::span<uint32_t> target = memory.mutable_values<uint32_t>();
  const int64_t rows = weights.format.shape.rows;
  weights.consume(divide_up(rows, kPanelRows), kPanelRows, [&](int64_t first, int64_t end) {
    const int64_t panel_words = layout.panel_bytes() / 4;
    const bool is_bulk_done =
        bulk_packer && layer_groups == 1 &&
        bulk_packer(weights, layout, first, target.subspan(first * panel_words, (end - first) * panel_words));
    parallel_for(threads, end - first, [&](int64_t task, int) {
      RowPacker packer(weights, layout);
      for (int64_t row = (first + task) * kPanelRows; row < std::min(rows, (first + task + 1) * kPanelRows); ++row) {
        const int64_t place = layout.packed_row(row);
        uint32_t* const column = &target[place / kPanelRows * layout.row_words * kPanelRows + place % kPanelRows];
        const std::span<const uint32_t> words = packer.pack(row, !is_bulk_done);
        for (size_t word = is_bulk_done ? layout.levels_word : 0; word < words.size(); ++word)
          column[word * kPanelRows] = words[word];
      }
    });
  });
  return {memory, layout.format};
}

}  // namespace nybble::gpu
