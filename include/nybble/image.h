#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "nybble/export.h"
#include "nybble/tensor.h"

namespace nybble {

/// Each sample is one byte. Alpha is ignored. The last three are YUV 4:2:0.
enum class PixelFormat : uint8_t { rgb, bgr, rgba, bgra, grey, nv12, nv21, i420 };

/// How YUV stands for colours. The first two have video's limited range, and `jpeg` is BT.601 with the full one.
enum class YuvColors : uint8_t { bt601, bt709, jpeg };

/// A view of the caller's pixels, in rows from the top.
struct Frame {
  PixelFormat format = PixelFormat::rgb;
  int64_t width = 0;
  int64_t height = 0;
  /// YUV has two planes or three. One that is null starts where the one before it ends.
  std::array<const uint8_t*, 3> planes = {};
  /// In bytes from one row to the next. For the first plane 0 means no padding, and the others follow from that one.
  std::array<int64_t, 3> strides = {};
  YuvColors colors = YuvColors::bt601;
};

/// 8-bit RGB, in rows from the top, with no padding. Every function reports failure by throwing an Error.
struct NYBBLE_API Image {
  static constexpr int kChannels = 3;

  /// These two decode a JPEG, PNG or WebP, and turn it upright by its EXIF orientation. Alpha is dropped.
  static Image load(const std::filesystem::path& file);
  static Image decode(std::span<const std::byte> file);
  static Image copy_of(const Frame& frame);
  /// All black. It throws if there would be no pixels, or too many to be a real picture.
  static Image blank(int64_t width, int64_t height);

  Frame frame() const { return {PixelFormat::rgb, width, height, {pixels.data()}}; }
  uint8_t* pixel(int64_t x, int64_t y) { return pixels.data() + (y * width + x) * kChannels; }
  const uint8_t* pixel(int64_t x, int64_t y) const { return pixels.data() + (y * width + x) * kChannels; }

  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> pixels;
};

/// An image file, its bytes, or pixels.
using ImageInput = std::variant<std::filesystem::path, std::span<const std::byte>, Frame>;

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;

  bool operator==(const ImageSize&) const = default;
};

enum class ChannelOrder : uint8_t { rgb, bgr };

/// How an image of other proportions fills the input: distorted, by its middle, or whole between two bars.
enum class Fit : uint8_t { stretch, crop, letterbox };

/// What is left out comes from the model's own image settings. Later releases add fields at the end.
struct ImageOptions {
  /// On the scale from 0 to 1: one value, or one for each of the model's channels, in the model's order.
  std::vector<double> mean = {};
  std::vector<double> deviation = {};
  std::optional<ChannelOrder> channel_order = {};
  /// For an input whose size is open.
  std::optional<ImageSize> resize = {};
  std::optional<Fit> fit = {};
  /// The grey of a letterbox's bars, from 0 to 255. By default 114.
  std::optional<int> padding = {};
  /// Shrinking averages all the pixels, as Pillow does. Otherwise it blends the nearest four, as OpenCV does, which is
  /// many times faster. That is the default only for a Frame, and a model that has no image settings.
  std::optional<bool> antialias = {};

  bool operator==(const ImageOptions&) const = default;
};

/// A point (x, y) of the image is at (left + x * scale_x, top + y * scale_y) in the input.
struct ImagePlacement {
  double left = 0;
  double top = 0;
  double scale_x = 1;
  double scale_y = 1;
};

struct PreparedImage {
  /// With the input's name and type, and a batch of 1.
  NamedTensor input;
  ImagePlacement placement;
};

}  // namespace nybble
