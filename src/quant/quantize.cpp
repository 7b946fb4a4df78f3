#include "quant/quantize.h"

#include <algorithm>
#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "quant/bit_stream.h"
#include "quant/half_levels.h"
#include "quant/range_search.h"

namespace nybble {
namespace {

// Eight rows of codes fill whole bytes, so no two tasks write to the same one.
constexpr int64_t kRowsPerTask = 8;
// A group's levels reach beyond its weights, so those nearer the largest float could decode as infinite.
constexpr float kLargestWeight = 0x1p126f;

void for_each_row(const Weights& source, int threads, FunctionRef<void(int64_t row, std::span<float> values)> visit) {
  const WeightShape& shape = source.format.shape;
  parallel_for(threads, divide_up(shape.rows, kRowsPerTask), [&](int64_t task, int) {
    std::vector<float> values(shape.depth());
    for (int64_t row = task * kRowsPerTask; row < std::min(shape.rows, (task + 1) * kRowsPerTask); ++row) {
      source.read_row(row, values);
      visit(row, values);
    }
  });
}

void for_each_group(const WeightFormat& format, FunctionRef<void(int64_t group, int64_t first, int64_t count)> visit) {
  if (format.group == kWholeRow) return visit(0, 0, format.shape.depth());
  const int64_t channels = format.shape.channels;
  for (int64_t tap = 0; tap < format.shape.taps; ++tap) {
    for (int64_t channel = 0; channel < channels; channel += format.group) {
      visit(format.group_of(tap, channel), tap * channels + channel, std::min(format.group, channels - channel));
    }
  }
}

std::vector<Levels> search_all_levels(const Weights& source, const WeightFormat& format, int threads) {
  const int64_t groups = format.groups_per_row();
  std::vector<Levels> levels(format.shape.rows * groups);
  for_each_row(source, threads, [&](int64_t row, std::span<float> values) {
    if (!std::ranges::all_of(values, [](float value) { return std::abs(value) <= kLargestWeight; })) {
      fail(
          "output channel {} has a weight that is NaN, infinite or nearly so, which cannot be quantised. "
          "Export the model again, or run it without --bits.",
          row);
    }
    for_each_group(format, [&](int64_t group, int64_t first, int64_t count) {
      levels[row * groups + group] = search_levels(values.subspan(first, count), format.bits, format.symmetric);
    });
  });
  return levels;
}

// Each row's factor for fp16 levels; empty if some row needs fp32.
std::vector<float> half_factors(std::span<const Levels> levels, int64_t groups) {
  std::vector<float> factors;
  for (size_t first = 0; first < levels.size(); first += groups) {
    const std::optional<float> factor = half_levels_factor(levels.subspan(first, groups));
    if (!factor) return {};
    factors.push_back(*factor);
  }
  return factors;
}

}  // namespace

Weights quantize(const Weights& source, const Quantization& quantization, int threads) {
  const WeightShape& shape = source.format.shape;
  NYBBLE_ASSERT(shape.size() > 0);
  const bool one_group = quantization.group >= shape.depth();
  Weights result;
  WeightFormat& format = result.format;
  format = {.shape = shape,
            .bits = quantization.bits,
            .group = one_group ? kWholeRow : quantization.group,
            .symmetric = quantization.symmetric};
  const int64_t groups = format.groups_per_row();

  const std::vector<Levels> levels = search_all_levels(source, format, threads);
  std::vector<float> factors = half_factors(levels, groups);
  format.dtype = factors.empty() ? DType::float32 : DType::float16;
  factors.resize(shape.rows, 1.0f);

  result.row_stride = shape.depth() * format.bits;
  result.data = Tensor::zeros(DType::uint8, {divide_up(shape.rows * result.row_stride, 8)});
  result.scales = Tensor::zeros(format.dtype, {shape.rows, groups});
  if (!format.symmetric) result.offsets = Tensor::zeros(format.dtype, {shape.rows, groups});
  result.row_factors.resize(shape.rows);

  // Codes are chosen against the levels as they are stored, rounding and all.
  for_each_row(source, threads, [&](int64_t row, std::span<float> values) {
    const float factor = factors[row];
    result.row_factors[row] = factor * source.row_factor(row);
    for (float& value : values) value /= factor;
    std::vector<uint8_t> codes(values.size());
    for_each_group(format, [&](int64_t group, int64_t first, int64_t count) {
      const int64_t index = row * groups + group;
      store_double(format.dtype, result.scales.mutable_data(), index, levels[index].scale / factor);
      if (result.offsets)
        store_double(format.dtype, result.offsets->mutable_data(), index, levels[index].offset / factor);
      round_to_codes(values.subspan(first, count), format.bits, result.levels(row, group),
                     std::span(codes).subspan(first, count));
    });
    write_bit_stream(codes, format.bits, result.data.mutable_data(), row * result.row_stride);
  });
  return result;
}

}  // namespace nybble
