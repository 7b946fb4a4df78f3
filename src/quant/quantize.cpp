#include "quant/quantize.h"

#include <algorithm>
#include <atomic>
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

void for_each_group(const WeightFormat& format, FunctionRef<void(int64_t group, int64_t first, int64_t count)> visit) {
  if (format.group == kWholeRow) return visit(0, 0, format.shape.depth());
  const int64_t channels = format.shape.channels;
  for (int64_t tap = 0; tap < format.shape.taps; ++tap) {
    for (int64_t channel = 0; channel < channels; channel += format.group) {
      visit(format.group_of(tap, channel), tap * channels + channel, std::min(format.group, channels - channel));
    }
  }
}

// Holds one thread's buffers.
class RowQuantizer {
 public:
  RowQuantizer(const Weights& source, Weights& result)
      : source_(source),
        result_(result),
        format_(result.format),
        values_(format_.shape.depth()),
        codes_(values_.size()),
        levels_(format_.groups_per_row()) {}

  // False if the row's levels do not fit the result's type.
  bool quantize(int64_t row) {
    search(row);
    const std::optional<float> factor = format_.dtype == DType::float16 ? half_levels_factor(levels_) : 1.0f;
    if (!factor) return false;
    result_.row_factors[row] = *factor * source_.row_factor(row);
    for (float& value : values_) value /= *factor;
    // Codes are chosen against the levels as they are stored, rounding and all.
    for_each_group(format_, [&](int64_t group, int64_t first, int64_t count) {
      const int64_t index = row * std::ssize(levels_) + group;
      store_double(format_.dtype, result_.scales.mutable_data(), index, levels_[group].scale / *factor);
      if (result_.offsets)
        store_double(format_.dtype, result_.offsets->mutable_data(), index, levels_[group].offset / *factor);
      round_to_codes(std::span(values_).subspan(first, count), format_.bits, result_.levels(row, group),
                     std::span(codes_).subspan(first, count));
    });
    write_bit_stream(codes_, format_.bits, result_.data.mutable_data(), row * result_.row_stride);
    return true;
  }

 private:
  void search(int64_t row) {
    source_.read_row(row, values_);
    if (!std::ranges::all_of(values_, [](float value) { return std::abs(value) <= kLargestWeight; })) {
      fail(
          "output channel {} has a weight that is NaN, infinite or nearly so, which cannot be quantised. "
          "Export the model again, or run it without --bits.",
          row);
    }
    for_each_group(format_, [&](int64_t group, int64_t first, int64_t count) {
      levels_[group] = search_levels(std::span(values_).subspan(first, count), format_.bits, format_.symmetric);
    });
  }

  const Weights& source_;
  Weights& result_;
  const WeightFormat& format_;
  std::vector<float> values_;
  std::vector<uint8_t> codes_;
  std::vector<Levels> levels_;
};

// Nothing if some row's levels do not fit the format's type.
std::optional<Weights> quantize_to(const Weights& source, const WeightFormat& format, int threads) {
  const int64_t rows = format.shape.rows;
  Weights result = {.format = format, .row_stride = format.shape.depth() * format.bits};
  result.data = Tensor::zeros(DType::uint8, {divide_up(rows * result.row_stride, 8)});
  result.scales = Tensor::zeros(format.dtype, {rows, format.groups_per_row()});
  if (!format.symmetric) result.offsets = Tensor::zeros(format.dtype, result.scales.shape());
  result.row_factors.resize(rows);

  std::atomic<bool> fits = true;
  source.consume(divide_up(rows, kRowsPerTask), kRowsPerTask, [&](int64_t first_task, int64_t end_task) {
    parallel_for(threads, end_task - first_task, [&](int64_t task, int) {
      RowQuantizer quantizer(source, result);
      const int64_t first = (first_task + task) * kRowsPerTask;
      for (int64_t row = first; row < std::min(rows, first + kRowsPerTask) && fits; ++row) {
        if (!quantizer.quantize(row)) fits = false;
      }
    });
  });
  if (!fits) return std::nullopt;
  return result;
}

}  // namespace

Weights quantize(const Weights& source, const Quantization& quantization, int threads) {
  const WeightShape& shape = source.format.shape;
  NYBBLE_ASSERT(shape.size() > 0 && !source.is_disposable);
  WeightFormat format = {.shape = shape,
                         .bits = quantization.bits,
                         .dtype = DType::float16,
                         .group = quantization.group >= shape.depth() ? kWholeRow : quantization.group,
                         .symmetric = quantization.symmetric};
  if (std::optional<Weights> result = quantize_to(source, format, threads)) return std::move(*result);
  format.dtype = DType::float32;
  return quantize_to(source, format, threads).value();
}

}  // namespace nybble
