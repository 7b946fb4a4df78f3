#include "media/frame.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace nybble {
namespace {

bool is_yuv(PixelFormat format) { return format >= PixelFormat::nv12; }

int64_t first_plane_bytes(PixelFormat format) {
  if (format >= PixelFormat::grey) return 1;
  return format == PixelFormat::rgb || format == PixelFormat::bgr ? 3 : 4;
}

struct Neighbours {
  int32_t first;
  int32_t second;
  float second_share;
};

Neighbours neighbours_of(int64_t target, int64_t source_size, int64_t target_size) {
  const double step = static_cast<double>(source_size) / static_cast<double>(target_size);
  const double place =
      std::clamp((static_cast<double>(target) + 0.5) * step - 0.5, 0.0, static_cast<double>(source_size - 1));
  const auto first = static_cast<int32_t>(place);
  return {first, std::min(first + 1, static_cast<int32_t>(source_size - 1)), static_cast<float>(place - first)};
}

template <class Word>
uint32_t word_at(const uint8_t* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// red = y + red_v * v, green = y - green_u * u - green_v * v, blue = y + blue_u * u
struct YuvMatrix {
  float black, gain, red_v, green_u, green_v, blue_u;
};

// In the order of YuvColors.
constexpr YuvMatrix kYuvMatrices[] = {{16, 1.164384f, 1.596027f, 0.391762f, 0.812968f, 2.017232f},
                                      {16, 1.164384f, 1.792741f, 0.213249f, 0.532909f, 2.112402f},
                                      {0, 1, 1.402f, 0.344136f, 0.714136f, 1.772f}};

}  // namespace

Frame completed(Frame frame) {
  if (frame.format > PixelFormat::i420 || frame.colors > YuvColors::jpeg)
    fail("a frame's format or colours are unknown. Correct them.");
  check_image_size(frame.width, frame.height);
  if (frame.planes[0] == nullptr) fail("a frame has no pixels. Give its first plane.");
  const int planes = frame.format == PixelFormat::i420 ? 3 : is_yuv(frame.format) ? 2 : 1;
  const auto halved = [](int64_t size) { return (size + 1) / 2; };
  for (int plane = 0; plane < planes; ++plane) {
    const int64_t samples = planes == 2 ? 2 : 1;  // Side by side, in a plane of chroma.
    const int64_t row_bytes =
        plane == 0 ? frame.width * first_plane_bytes(frame.format) : halved(frame.width) * samples;
    int64_t& stride = frame.strides[plane];
    if (stride == 0) stride = plane == 0 ? row_bytes : std::max(row_bytes, frame.strides[0] * samples / 2);
    if (stride < row_bytes || stride > INT32_MAX)
      fail("plane {} of a frame has rows of {} bytes, but a stride of {}. Correct it.", plane, row_bytes, stride);
    if (frame.planes[plane] == nullptr)
      frame.planes[plane] =
          frame.planes[plane - 1] + frame.strides[plane - 1] * (plane == 1 ? frame.height : halved(frame.height));
  }
  return frame;
}

FrameSampler::FrameSampler(const Frame& frame, ImageSize resized, const Rectangle& window)
    : frame_(frame), resized_height_(resized.height), top_(window.top), right_shares_(window.width) {
  for (auto& columns : columns_) columns.resize(window.width);
  for (auto& pixels : corners_) pixels.resize(window.width);
  for (auto& samples : samples_) samples.resize(window.width);
  for (int64_t x = 0; x < window.width; ++x) {
    const auto [left, right, share] = neighbours_of(window.left + x, frame.width, resized.width);
    columns_[0][x] = left;
    columns_[1][x] = right;
    right_shares_[x] = share;
  }
}

void FrameSampler::gather(int64_t source_row, std::span<const int32_t> columns, uint32_t* pixels) const {
  const uint8_t* const row = frame_.planes[0] + source_row * frame_.strides[0];
  const auto chroma_row = [&](int plane) { return frame_.planes[plane] + source_row / 2 * frame_.strides[plane]; };
  const auto fill = [&](auto pixel_at) { std::ranges::transform(columns, pixels, pixel_at); };
  if (frame_.format == PixelFormat::i420) {
    fill([row, u = chroma_row(1), v = chroma_row(2)](uint32_t x) { return row[x] | u[x / 2] << 8 | v[x / 2] << 16; });
  } else if (is_yuv(frame_.format)) {
    fill([row, pairs = chroma_row(1)](uint32_t x) { return row[x] | word_at<uint16_t>(pairs + (x & ~1U)) << 8; });
  } else if (frame_.format == PixelFormat::grey) {
    fill([row](uint32_t x) { return row[x] * 0x010101U; });
  } else if (first_plane_bytes(frame_.format) == 4) {
    fill([row](size_t x) { return word_at<uint32_t>(row + 4 * x); });
  } else if (source_row + 1 < frame_.height && frame_.strides[0] == 3 * frame_.width) {
    // The fourth byte is the next pixel's.
    fill([row](size_t x) { return word_at<uint32_t>(row + 3 * x); });
  } else {
    fill([row](size_t x) { return word_at<uint16_t>(row + 3 * x) | uint32_t{row[3 * x + 2]} << 16; });
  }
}

template <bool BlendsRows>
void FrameSampler::blend(float lower_share) {
  const std::array<const uint32_t*, 4> corners = {corners_[0].data(), corners_[1].data(), corners_[2].data(),
                                                  corners_[3].data()};
  const float* const shares = right_shares_.data();
  const auto blend_all = [=](float* __restrict first, float* __restrict second, float* __restrict third, size_t width) {
    for (size_t x = 0; x < width; ++x) {
      // The sample stays at its place in the word, and is scaled down last.
      const auto sample = [&](uint32_t mask, float scale) {
        const auto at = [&](size_t corner) {
          return static_cast<float>(static_cast<int32_t>(corners[corner][x] & mask));
        };
        const float upper = at(0) + (at(1) - at(0)) * shares[x];
        if constexpr (!BlendsRows) return upper * scale;
        return (upper + (at(2) + (at(3) - at(2)) * shares[x] - upper) * lower_share) * scale;
      };
      first[x] = sample(0xff, 1);
      second[x] = sample(0xff00, 0x1p-8f);
      third[x] = sample(0xff0000, 0x1p-16f);
    }
  };
  blend_all(samples_[0].data(), samples_[1].data(), samples_[2].data(), right_shares_.size());
}

void FrameSampler::convert_yuv() {
  if (frame_.format == PixelFormat::nv21) samples_[1].swap(samples_[2]);
  const YuvMatrix matrix = kYuvMatrices[static_cast<size_t>(frame_.colors)];
  float* __restrict const first = samples_[0].data();
  float* __restrict const second = samples_[1].data();
  float* __restrict const third = samples_[2].data();
  const auto in_range = [](float level) {
    const float lifted = level > 0 ? level : 0;
    return lifted < 255 ? lifted : 255;
  };
  for (size_t x = 0, end = right_shares_.size(); x < end; ++x) {
    const float y = (first[x] - matrix.black) * matrix.gain;
    const float u = second[x] - 128;
    const float v = third[x] - 128;
    first[x] = in_range(y + matrix.red_v * v);
    second[x] = in_range(y - matrix.green_u * u - matrix.green_v * v);
    third[x] = in_range(y + matrix.blue_u * u);
  }
}

FrameSampler::Colours FrameSampler::row(int64_t y) {
  const Neighbours rows = neighbours_of(top_ + y, frame_.height, resized_height_);
  // A row that has no share is not read.
  const bool blends_rows = rows.second_share != 0;
  for (size_t corner = 0; corner < (blends_rows ? 4U : 2U); ++corner)
    gather(corner < 2 ? rows.first : rows.second, columns_[corner % 2], corners_[corner].data());
  blends_rows ? blend<true>(rows.second_share) : blend<false>(0);
  if (is_yuv(frame_.format)) convert_yuv();
  const bool is_blue_first = frame_.format == PixelFormat::bgr || frame_.format == PixelFormat::bgra;
  return {samples_[is_blue_first ? 2 : 0], samples_[1], samples_[is_blue_first ? 0 : 2]};
}

Image Image::copy_of(const Frame& frame) {
  const Frame whole = completed(frame);
  Image image = blank(frame.width, frame.height);
  FrameSampler sampler(whole, {frame.height, frame.width}, {0, 0, frame.height, frame.width});
  for (int64_t y = 0; y < image.height; ++y) {
    uint8_t* pixel = image.pixel(0, y);
    if (frame.format == PixelFormat::rgb) {
      std::copy_n(whole.planes[0] + y * whole.strides[0], image.width * kChannels, pixel);
      continue;
    }
    const FrameSampler::Colours colours = sampler.row(y);
    for (int64_t x = 0; x < frame.width; ++x) {
      for (const std::span<const float> colour : colours) *pixel++ = nearest_level(colour[x]);
    }
  }
  return image;
}

}  // namespace nybble
