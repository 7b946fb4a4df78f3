#pragma once

#include <cstdint>

#include "media/image.h"

namespace nybble {

// Numbered as in Pillow, and so as in a config's "resample".
enum class Resampling : uint8_t { nearest, lanczos, bilinear, bicubic, box, hamming };

struct Rectangle {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
};

// Gives the same pixels as Pillow's Image.resize, which is what most vision models were trained and measured with.
Image resize_image(const Image& image, ImageSize size, Resampling resampling);

// The same pixels within a window of the result, and only those are worked out. The frame is RGB, and completed.
Image resize_window(const Frame& frame, ImageSize size, Resampling resampling, const Rectangle& window,
                    int threads = 1);

}  // namespace nybble
