#include "media/image_resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "base/error.h"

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

// Blends pixels that lie `stride` bytes apart.
void blend(const Taps& taps, const uint8_t* source, int64_t stride, uint8_t* target) {
  std::array<int32_t, Image::kChannels> sums{};
  sums.fill(1 << (kFractionBits - 1));
  for (size_t tap = 0; tap < taps.weights.size(); ++tap) {
    for (int channel = 0; channel < Image::kChannels; ++channel)
      sums[channel] += source[tap * stride + channel] * taps.weights[tap];
  }
  for (const int32_t sum : sums) *target++ = std::clamp(sum >> kFractionBits, 0, 255);
}

// The part of a resized axis that is wanted.
struct AxisWindow {
  int64_t source_size;
  int64_t target_size;
  int64_t first;
  int64_t count;
};

// Of `kept` pixels about the middle, those that exist.
AxisWindow middle_of(int64_t source_size, int64_t target_size, int64_t kept) {
  const int64_t count = std::min(kept, target_size);
  return {source_size, target_size, (target_size - count) / 2, count};
}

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

Image resize_width(const Image& image, const std::vector<Taps>& columns, PixelRun rows) {
  Image result = Image::blank(std::ssize(columns), rows.count);
  for (int64_t y = 0; y < result.height; ++y) {
    for (int64_t x = 0; x < result.width; ++x)
      blend(columns[x], image.pixel(columns[x].first, rows.first + y), Image::kChannels, result.pixel(x, y));
  }
  return result;
}

Image resize_height(const Image& image, const std::vector<Taps>& rows, PixelRun columns) {
  Image result = Image::blank(columns.count, std::ssize(rows));
  for (int64_t y = 0; y < result.height; ++y) {
    for (int64_t x = 0; x < result.width; ++x)
      blend(rows[y], image.pixel(columns.first + x, rows[y].first), image.width * Image::kChannels, result.pixel(x, y));
  }
  return result;
}

}  // namespace

Image resize_and_crop(const Image& image, ImageSize size, Resampling resampling, ImageSize crop) {
  if (std::max(size.height, size.width) > std::numeric_limits<int32_t>::max())
    fail("the image would be resized to {} x {} pixels. Use one that is less narrow.", size.width, size.height);
  Image::check_size(crop.width, crop.height);
  std::vector<Taps> columns = taps_of(middle_of(image.width, size.width, crop.width), resampling);
  std::vector<Taps> rows = taps_of(middle_of(image.height, size.height, crop.height), resampling);
  // The first pass is rounded to 8 bits, so the order shows in the result. This is Pillow 13's choice of it.
  const int64_t lost_rows = image.height - size.height;
  if (lost_rows > 0 && lost_rows > 2 * (image.width - size.width)) {
    const Image lower = resize_height(image, rows, rebase(columns));
    return crop_center(resize_width(lower, columns, {0, lower.height}), crop);
  }
  const Image narrower = resize_width(image, columns, rebase(rows));
  return crop_center(resize_height(narrower, rows, {0, narrower.width}), crop);
}

Image resize_image(const Image& image, ImageSize size, Resampling resampling) {
  return resize_and_crop(image, size, resampling, size);
}

Image crop_center(const Image& image, ImageSize size) {
  Image result = Image::blank(size.width, size.height);
  // Shifts, because the halves round down also when they are negative.
  const int64_t top = (image.height - size.height) >> 1;
  const int64_t left = (image.width - size.width) >> 1;
  const int64_t first_x = std::max<int64_t>(-left, 0);
  const int64_t row_bytes = std::min(size.width, image.width) * Image::kChannels;
  for (int64_t y = std::max<int64_t>(-top, 0); y < std::min(size.height, image.height - top); ++y) {
    std::copy_n(image.pixel(left + first_x, top + y), row_bytes, result.pixel(first_x, y));
  }
  return result;
}

}  // namespace nybble
