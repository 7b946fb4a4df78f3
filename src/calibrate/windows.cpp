#include "calibrate/windows.h"

#include <algorithm>
#include <array>

#include "base/shape.h"

namespace nybble::calibration {

Windows::Windows(const Conv& conv, const Shape& x, std::span<const int64_t> symbols)
    : window_(conv.window), channels_(x.back()), sizes_(x.end() - 1 - std::ssize(conv.window.kernel), x.end() - 1) {
  DimEvaluator evaluate(symbols);
  before_ = evaluate(window_.before);
  count_ = element_count(std::span(x).first(x.size() - 1 - window_.rank()));
  for (size_t axis = 0; axis < window_.rank(); ++axis) {
    const int64_t room = sizes_[axis] + before_[axis] + evaluate(window_.after[axis]) - window_.extent(axis);
    output_sizes_.push_back(room < 0 ? 0 : room / window_.strides[axis] + 1);
    count_ *= output_sizes_.back();
  }
}

void Windows::read(const float* x, int64_t position, const View& by_group) const {
  std::array<int64_t, kMostSpatialAxes> corner{};
  for (size_t axis = window_.rank(); axis-- > 0;) {
    corner[axis] = position % output_sizes_[axis] * window_.strides[axis] - before_[axis];
    position /= output_sizes_[axis];
  }
  const float* const image = x + position * element_count(sizes_) * channels_;
  const int64_t width = channels_ / by_group.rows;
  for (int64_t tap = 0; tap < by_group.columns / width; ++tap) {
    bool is_inside = true;
    int64_t offset = 0;
    int64_t stride = channels_;
    int64_t rest = tap;
    for (size_t axis = window_.rank(); axis-- > 0;) {
      const int64_t place = corner[axis] + rest % window_.kernel[axis] * window_.dilations[axis];
      is_inside = is_inside && place >= 0 && place < sizes_[axis];
      offset += place * stride;
      stride *= sizes_[axis];
      rest /= window_.kernel[axis];
    }
    for (int64_t group = 0; group < by_group.rows; ++group) {
      float* const target = by_group[group] + tap * width;
      is_inside ? std::copy_n(image + offset + group * width, width, target) : std::fill_n(target, width, 0.0f);
    }
  }
}

}  // namespace nybble::calibration
