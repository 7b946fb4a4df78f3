#pragma once

#include <algorithm>

#include "media/image_resize.h"

namespace nybble::test {

inline Image pattern(int64_t width, int64_t height) {
  Image image = Image::blank(width, height);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = (i * i * 7 + i * 13) % 256;
  return image;
}

// Black where the window leaves the image.
inline Image cropped(const Image& image, const Rectangle& window) {
  Image result = Image::blank(window.width, window.height);
  for (int64_t y = std::max<int64_t>(-window.top, 0); y < std::min(window.height, image.height - window.top); ++y) {
    for (int64_t x = std::max<int64_t>(-window.left, 0); x < std::min(window.width, image.width - window.left); ++x)
      std::copy_n(image.pixel(window.left + x, window.top + y), Image::kChannels, result.pixel(x, y));
  }
  return result;
}

}  // namespace nybble::test
