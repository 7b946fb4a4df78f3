#pragma once

#include <cstdint>
#include <vector>

#include "base/mapped_file.h"

namespace nybble {

// 8-bit RGB, in rows from the top, with no padding.
struct Image {
  static constexpr int kChannels = 3;

  // Throws if there would be no pixels, or too many to be a real picture.
  static void check_size(int64_t width, int64_t height);
  // All black, if that check passes.
  static Image blank(int64_t width, int64_t height);

  uint8_t* pixel(int64_t x, int64_t y) { return pixels.data() + (y * width + x) * kChannels; }
  const uint8_t* pixel(int64_t x, int64_t y) const { return pixels.data() + (y * width + x) * kChannels; }

  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> pixels;
};

// Decodes a JPEG or PNG and turns it upright by its EXIF orientation. Alpha is dropped. Errors name `file`.
Image read_image(const Blob& file);

}  // namespace nybble
