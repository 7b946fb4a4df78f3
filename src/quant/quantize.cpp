#include "quant/quantize.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "base/elements.h"
#include "base/error.h"
#include "base/function_ref.h"
#include "base/mapped_file.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "quant/balance.h"
#include "quant/bit_stream.h"
#include "quant/half_levels.h"
#include "quant/range_search.h"
#include "quant/two_levels.h"

namespace nybble {
namespace {

// Eight rows of codes fill whole bytes, so no two tasks write to the same one.
constexpr int64_t kRowsPerTask = 8;
constexpr int64_t kWeightsPerBatch = 4 << 20;

// The rows of `weights` from `first` on. Messages call that one `number`.
struct SourceRows {
  const Weights& weights;
  int64_t first = 0;
  int64_t number = 0;
};

// Holds one thread's buffers.
class RowQuantizer {
 public:
  RowQuantizer(const SourceRows& source, bool is_balanced, Weights& result)
      : source_(source),
        result_(result),
        format_(result.format),
        values_(format_.shape.depth()),
        codes_(values_.size()),
        levels_(format_.groups_per_row()) {
    if (is_balanced) balancer_.emplace(format_);
  }

  // False if the row's levels do not fit the result's type.
  bool quantize(int64_t row) {
    search(row);
    if (format_.scale.has_two_levels()) {
      settle_blocks(row);
    } else if (!settle_groups(row)) {
      return false;
    }
    // Codes are chosen against the levels as they are stored, rounding and all.
    for_each_group(format_, [&](int64_t group, int64_t first, int64_t count) {
      round_to_codes(std::span(values_).subspan(first, count), format_.code.bits, levels_[group],
                     std::span(codes_).subspan(first, count));
    });
    if (balancer_) balancer_->balance(values_, levels_, codes_);
    write_bit_stream(codes_, format_.code.bits, result_.data.mutable_data(), row * result_.row_stride);
    return true;
  }

 private:
  std::span<const float> importance() const {
    return source_.weights.importance ? *source_.weights.importance : std::span<const float>();
  }

  void settle_blocks(int64_t row) {
    const TwoLevelRow stored = settle_two_levels(format_, values_, importance(), levels_);
    store_two_levels(stored, row, result_);
    result_.row_factors[row] = stored.factor * source_.weights.row_factor(source_.first + row);
  }

  bool settle_groups(int64_t row) {
    const std::optional<float> factor = format_.scale.dtype == DType::float16 ? half_levels_factor(levels_) : 1.0f;
    if (!factor) return false;
    result_.row_factors[row] = *factor * source_.weights.row_factor(source_.first + row);
    for (float& value : values_) value /= *factor;
    for (int64_t group = 0; group < std::ssize(levels_); ++group) {
      const int64_t index = row * std::ssize(levels_) + group;
      store_double(format_.scale.dtype, result_.scales.mutable_data(), index, levels_[group].scale / *factor);
      if (result_.offsets)
        store_double(format_.scale.dtype, result_.offsets->mutable_data(), index, levels_[group].offset / *factor);
      levels_[group] = result_.levels(row, group);
    }
    return true;
  }

  void search(int64_t row) {
    source_.weights.read_row(source_.first + row, values_);
    check_quantizable(values_, source_.number + row);
    for_each_group(format_, [&](int64_t group, int64_t first, int64_t count) {
      levels_[group] =
          search_levels(std::span(values_).subspan(first, count), format_.code.bits, format_.scale.symmetric,
                        importance().empty() ? importance() : importance().subspan(first, count));
    });
  }

  const SourceRows& source_;
  Weights& result_;
  const WeightFormat& format_;
  std::vector<float> values_;
  std::vector<uint8_t> codes_;
  std::vector<Levels> levels_;
  std::optional<Balancer> balancer_;
};

// Fills the result's rows from `first`, a multiple of kRowsPerTask. False if some row's levels do not fit its type.
bool quantize_rows(const SourceRows& source, bool is_balanced, Weights& result, int64_t first, int64_t end,
                   int threads) {
  std::atomic<bool> fits = true;
  parallel_for(threads, divide_up(end - first, kRowsPerTask), [&](int64_t task, int) {
    RowQuantizer quantizer(source, is_balanced, result);
    const int64_t start = first + task * kRowsPerTask;
    for (int64_t row = start; row < std::min(end, start + kRowsPerTask) && fits; ++row) {
      if (!quantizer.quantize(row)) fits = false;
    }
  });
  return fits;
}

// Nothing if some row's levels do not fit the format's type.
std::optional<Weights> quantize_to(const Weights& source, const WeightFormat& format, bool is_balanced, int threads) {
  const int64_t rows = format.shape.rows;
  Weights result = blank_weights(format);
  bool fits = true;
  source.consume(divide_up(rows, kRowsPerTask), kRowsPerTask, [&](int64_t first_task, int64_t end_task) {
    fits = fits && quantize_rows({source}, is_balanced, result, first_task * kRowsPerTask,
                                 std::min(rows, end_task * kRowsPerTask), threads);
  });
  if (!fits) return std::nullopt;
  return result;
}

// A few rows of a transposed matrix touch every page of it, so they are copied out, releasing pages on the way.
Weights copy_transposed_rows(const Weights& source, int64_t first, int64_t count) {
  const int64_t channels = source.format.shape.channels;
  const size_t size = size_of(source.format.code.dtype);
  const Tensor values = Tensor::zeros(source.format.code.dtype, {channels, count});
  const int64_t channels_per_release = divide_up(kWeightsPerBatch, source.channel_stride);
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::memcpy(values.mutable_data() + channel * count * size,
                source.data.data() + (channel * source.channel_stride + first) * size, count * size);
    if ((channel + 1) % channels_per_release == 0) release_mapped_pages(source.data);
  }
  Weights rows = Weights::from_transposed_floats(values, {count, 1, channels});
  rows.importance = source.importance;
  for (int64_t row = 0; row < count; ++row) rows.row_factors.push_back(source.row_factor(first + row));
  return rows;
}

// False if some row's levels do not fit the format's type.
bool quantize_batches_to(const Weights& source, WeightFormat format, bool is_balanced, int threads, BatchSink sink) {
  const WeightShape whole = format.shape;
  const bool is_transposed = !source.format.is_coded() && source.row_stride < whole.depth();
  const int64_t batch_rows = round_up(divide_up(kWeightsPerBatch, whole.depth()), kRowsPerTask * threads);
  for (int64_t first = 0; first < whole.rows; first += batch_rows) {
    const int64_t count = format.shape.rows = std::min(batch_rows, whole.rows - first);
    Weights batch = blank_weights(format);
    const bool fits = is_transposed ? quantize_rows({copy_transposed_rows(source, first, count), 0, first}, is_balanced,
                                                    batch, 0, count, threads)
                                    : quantize_rows({source, first, first}, is_balanced, batch, 0, count, threads);
    release_mapped_pages(source.data);
    release_mapped_pages(source.scales);
    if (!fits) return false;
    sink(first, batch);
  }
  return true;
}

}  // namespace

void for_each_group(const WeightFormat& format, FunctionRef<void(int64_t group, int64_t first, int64_t count)> visit) {
  if (format.scale.group == kWholeRow) return visit(0, 0, format.shape.depth());
  const int64_t channels = format.shape.channels;
  for (int64_t tap = 0; tap < format.shape.taps; ++tap) {
    for (int64_t channel = 0; channel < channels; channel += format.scale.group) {
      visit(format.group_of(tap, channel), tap * channels + channel, std::min(format.scale.group, channels - channel));
    }
  }
}

Weights blank_weights(const WeightFormat& format) {
  const int64_t rows = format.shape.rows;
  Weights result = {.format = format, .row_stride = format.shape.depth() * format.code.bits};
  result.data = Tensor::zeros(DType::uint8, {divide_up(rows * result.row_stride, 8)});
  result.scales = Tensor::zeros(format.scale.dtype, {rows, format.levels_per_row()});
  if (format.scale.has_two_levels()) result.multiples = Tensor::zeros(DType::int8, {rows, format.groups_per_row(), 2});
  if (!format.scale.symmetric) result.offsets = Tensor::zeros(format.scale.dtype, result.scales.shape());
  result.row_factors.resize(rows);
  return result;
}

void check_quantizable(std::span<const float> weights, int64_t row) {
  // A group's levels reach beyond its weights, so those nearer the largest float could decode as infinite.
  constexpr float kLargestWeight = 0x1p126f;
  if (std::ranges::all_of(weights, [](float value) { return std::abs(value) <= kLargestWeight; })) return;
  fail(
      "output channel {} has a weight that is NaN, infinite or nearly so, which cannot be quantised. "
      "Export the model again, or run it without --bits.",
      row);
}

WeightFormat quantized_format(const WeightShape& shape, const Quantization& quantization) {
  if (quantization.has_two_levels) {
    NYBBLE_ASSERT(quantization.group == kTwoLevelGroup && !quantization.symmetric && groups_per_block_for(shape) > 1);
    return {shape, {quantization.bits}, {DType::float16, kTwoLevelGroup, false, groups_per_block_for(shape), 8}};
  }
  const int64_t group = quantization.group >= shape.depth() ? kWholeRow : quantization.group;
  return {shape, {quantization.bits}, {DType::float16, group, quantization.symmetric}};
}

Weights quantize(const Weights& source, const Quantization& quantization, int threads) {
  NYBBLE_ASSERT(source.format.shape.size() > 0 && !source.is_disposable && !source.origin);
  WeightFormat format = quantized_format(source.format.shape, quantization);
  if (std::optional<Weights> result = quantize_to(source, format, quantization.balanced, threads))
    return std::move(*result);
  format.scale.dtype = DType::float32;
  return quantize_to(source, format, quantization.balanced, threads).value();
}

void quantize_in_batches(const Weights& source, const Quantization& quantization, int threads, BatchSink sink) {
  WeightFormat format = quantized_format(source.format.shape, quantization);
  if (quantize_batches_to(source, format, quantization.balanced, threads, sink)) return;
  format.scale.dtype = DType::float32;
  quantize_batches_to(source, format, quantization.balanced, threads, sink);
}

}  // namespace nybble
