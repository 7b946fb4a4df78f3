#pragma once

#include <cstdint>

#include "media/image.h"

namespace nybble {

// Numbered as in Pillow, and so as in a config's "resample".
enum class Resampling : uint8_t { nearest, lanczos, bilinear, bicubic, box, hamming };

struct ImageSize {
  int64_t height = 0;
  int64_t width = 0;
};

// Gives the same pixels as Pillow's Image.resize, which is what most vision models were trained and measured with.
Image resize_image(const Image& image, ImageSize size, Resampling resampling);

// The middle of `image`, padded with black where that is too small.
Image crop_center(const Image& image, ImageSize size);

// The same pixels as those two in turn, but only what the crop keeps is computed.
Image resize_and_crop(const Image& image, ImageSize size, Resampling resampling, ImageSize crop);

}  // namespace nybble
