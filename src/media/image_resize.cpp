#include "media/image_resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "base/error.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "media/frame.h"

namespace nybble {
namespace {

// Weights are fixed-point. With 8 bits of pixel, this leaves an int32 room for negative lobes and overshoot.
constexpr int kFractionBits = 22;

struct Filter {
  double radius;
  double (*weight)(double distance);
};

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double box(double x) { return x > -0.5 && x <= 0.5 ? 1 : 0; }

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }

// The constants are floats in Pillow too.
double hamming(double x) { return std::abs(x) < 1 ? sinc(x) * (0.54f + 0.46f * std::cos(x * std::numbers::pi)) : 0; }

// Keys's cubic with a = -0.5.
double cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double lanczos(double x) { return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0; }

Filter filter_of(Resampling resampling) {
  switch (resampling) {
    case Resampling::lanczos: return {3, lanczos};
    case Resampling::bilinear: return {1, triangle};
    case Resampling::bicubic: return {2, cubic};
    case Resampling::hamming: return {1, hamming};
    default: NYBBLE_ASSERT(resampling == Resampling::box); return {0.5, box};
  }
}

// The run of source pixels that makes one target pixel.
struct Taps {
  int64_t first;
  std::vector<int32_t> weights;
};

Taps taps_at(int64_t target, int64_t source_size, int64_t target_size, Filter filter) {
  const double step = static_cast<double>(source_size) / static_cast<double>(target_size);
  const double stretch = std::max(step, 1.0);  // Shrinking widens the filter, so that nothing aliases.
  const double center = (static_cast<double>(target) + 0.5) * step;
  const double reach = filter.radius * stretch;
  const auto first = std::max<int64_t>(static_cast<int64_t>(std::floor(center - reach + 0.5)), 0);
  const auto end = std::min(static_cast<int64_t>(std::floor(center + reach + 0.5)), source_size);

  std::vector<double> exact;
  double sum = 0;
  for (int64_t source = first; source < end; ++source) {
    sum += exact.emplace_back(filter.weight((static_cast<double>(source) - center + 0.5) * (1 / stretch)));
  }
  Taps taps{first};
  for (const double weight : exact) {
    taps.weights.push_back(sum == 0 ? 0 : static_cast<int32_t>(std::lround(weight / sum * (1 << kFractionBits))));
  }
  return taps;
}

constexpr int32_t kHalfLevel = 1 << (kFractionBits - 1);

uint8_t level_of(int32_t sum) { return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255)); }

// The part of a resized axis that is wanted.
struct AxisWindow {
  int64_t source_size;
  int64_t target_size;
  int64_t first;
  int64_t count;
};

Taps single_tap(int64_t source) { return {source, {1 << kFractionBits}}; }

// The position is accumulated, not multiplied, since that decides which way Pillow's ties fall.
std::vector<Taps> nearest_taps(const AxisWindow& axis) {
  const double step = static_cast<double>(axis.source_size) / static_cast<double>(axis.target_size);
  std::vector<Taps> taps;
  double position = step / 2;
  for (int64_t target = 0; target < axis.first + axis.count; ++target, position += step) {
    if (target >= axis.first)
      taps.push_back(single_tap(std::min(static_cast<int64_t>(position), axis.source_size - 1)));
  }
  return taps;
}

std::vector<Taps> taps_of(const AxisWindow& axis, Resampling resampling) {
  if (resampling == Resampling::nearest) return nearest_taps(axis);
  std::vector<Taps> taps;
  taps.reserve(axis.count);
  for (int64_t target = axis.first; target < axis.first + axis.count; ++target) {
    taps.push_back(axis.source_size == axis.target_size
                       ? single_tap(target)
                       : taps_at(target, axis.source_size, axis.target_size, filter_of(resampling)));
  }
  return taps;
}

// A run of rows or columns.
struct PixelRun {
  int64_t first;
  int64_t count;
};

// Gives the run that the taps read, and makes them count from its start.
PixelRun rebase(std::vector<Taps>& all) {
  const PixelRun run = {all.front().first, all.back().first + std::ssize(all.back().weights) - all.front().first};
  for (Taps& taps : all) taps.first -= run.first;
  return run;
}

// RGB, from some corner of an image.
struct PixelRows {
  const uint8_t* first;
  int64_t stride;
};

void for_each_band(int64_t rows, int threads, FunctionRef<void(int64_t first, int64_t end)> work) {
  constexpr int64_t kBandRows = 32;
  parallel_for(threads, divide_up(rows, kBandRows),
               [&](int64_t band, int) { work(band * kBandRows, std::min(rows, (band + 1) * kBandRows)); });
}

Image resize_width(PixelRows source, const std::vector<Taps>& columns, int64_t height, int threads) {
  Image result = Image::blank(std::ssize(columns), height);
  for_each_band(height, threads, [&](int64_t first, int64_t end) {
    uint8_t* target = result.pixel(0, first);
    for (int64_t y = first; y < end; ++y) {
      for (const Taps& taps : columns) {
        const uint8_t* pixel = source.first + y * source.stride + taps.first * Image::kChannels;
        std::array<int32_t, Image::kChannels> sums = {kHalfLevel, kHalfLevel, kHalfLevel};
        for (const int32_t weight : taps.weights) {
          for (int32_t& sum : sums) sum += *pixel++ * weight;
        }
        target = std::ranges::transform(sums, target, level_of).out;
      }
    }
  });
  return result;
}

Image resize_height(PixelRows source, const std::vector<Taps>& rows, int64_t width, int threads) {
  Image result = Image::blank(width, std::ssize(rows));
  for_each_band(result.height, threads, [&](int64_t first, int64_t end) {
    std::vector<int32_t> sums(width * Image::kChannels);
    for (int64_t y = first; y < end; ++y) {
      std::ranges::fill(sums, kHalfLevel);
      int64_t source_row = rows[y].first;
      for (const int32_t weight : rows[y].weights) {
        const uint8_t* const row = source.first + source_row++ * source.stride;
        std::transform(sums.begin(), sums.end(), row, sums.begin(),
                       [weight](int32_t sum, uint8_t level) { return sum + level * weight; });
      }
      std::ranges::transform(sums, result.pixel(0, y), level_of);
    }
  });
  return result;
}

PixelRows rows_of(const Image& image) { return {image.pixels.data(), image.width * Image::kChannels}; }

}  // namespace

Image resize_window(const Frame& frame, ImageSize size, Resampling resampling, const Rectangle& window, int threads) {
  if (std::max(size.height, size.width) > std::numeric_limits<int32_t>::max())
    fail("the image would be resized to {} x {} pixels. Use one that is less narrow.", size.width, size.height);
  check_image_size(window.width, window.height);
  std::vector<Taps> columns = taps_of({frame.width, size.width, window.left, window.width}, resampling);
  std::vector<Taps> rows = taps_of({frame.height, size.height, window.top, window.height}, resampling);
  const PixelRun read_columns = rebase(columns);
  const PixelRun read_rows = rebase(rows);
  const PixelRows source = {
      frame.planes[0] + read_rows.first * frame.strides[0] + read_columns.first * Image::kChannels, frame.strides[0]};
  // The first pass is rounded to 8 bits, so the order shows in the result. This is Pillow 13's choice of it.
  const int64_t lost_rows = frame.height - size.height;
  if (lost_rows > 0 && lost_rows > 2 * (frame.width - size.width))
    return resize_width(rows_of(resize_height(source, rows, read_columns.count, threads)), columns, window.height,
                        threads);
  return resize_height(rows_of(resize_width(source, columns, read_rows.count, threads)), rows, window.width, threads);
}

Image resize_image(const Image& image, ImageSize size, Resampling resampling) {
  return resize_window(completed(image.frame()), size, resampling, {0, 0, size.height, size.width});
}

}  // namespace nybble
