#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/fourier.h"
#include "nybble/tensor.h"

namespace nybble {

// Whisper's spectrogram. Any thread may use it.
class LogMel {
 public:
  struct Sizes {
    int64_t rate = 16'000;
    int64_t window = 400;
    int64_t hop = 160;
    int64_t bands = 80;
    int64_t frames = 3000;
  };

  explicit LogMel(const Sizes& sizes);

  const Sizes& sizes() const { return sizes_; }
  // [1, bands, frames]. Silence follows the samples.
  Tensor of(std::span<const float> samples, int threads) const;

 private:
  // A triangle over some of the transform's bins.
  struct Band {
    int64_t first = 0;
    std::vector<double> weights = {};
  };

  void add_frames(std::span<const float> samples, int64_t first, int64_t end, float* levels) const;

  Sizes sizes_;
  FourierTransform transform_;
  std::vector<double> taper_;
  std::vector<Band> bands_;
};

}  // namespace nybble
