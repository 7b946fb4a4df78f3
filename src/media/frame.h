// Reads the pixels of a Frame, of any format.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "media/image_resize.h"

namespace nybble {

// With every plane and stride that its format has. Throws for one that cannot be right.
Frame completed(Frame frame);

// Of a value from 0 to 255.
inline uint8_t nearest_level(float value) { return static_cast<uint8_t>(static_cast<int32_t>(2 * value + 1) / 2); }

// Resizes by blending the four nearest pixels, as OpenCV's INTER_LINEAR does. For one thread at a time.
class FrameSampler {
 public:
  using Colours = std::array<std::span<const float>, 3>;

  // Of a completed frame. Only the window's columns are worked out.
  FrameSampler(const Frame& frame, ImageSize resized, const Rectangle& window);

  // Red, green and blue from 0 to 255, valid until the next call. `y` counts from the window's top.
  Colours row(int64_t y);

 private:
  void gather(int64_t source_row, std::span<const int32_t> columns, uint32_t* pixels) const;
  template <bool BlendsRows>
  void blend(float lower_share);
  void convert_yuv();

  Frame frame_;
  int64_t resized_height_;
  int64_t top_;
  std::array<std::vector<int32_t>, 2> columns_;  // On the left of each sample, and on its right.
  std::vector<float> right_shares_;
  std::array<std::vector<uint32_t>, 4> corners_;  // A pixel's three samples, in the low bytes.
  std::array<std::vector<float>, 3> samples_;
};

}  // namespace nybble
