#pragma once

#include <span>

#include "calibrate/matrix.h"
#include "ir/ops.h"

namespace nybble::calibration {

// The inputs that a Conv multiplies for each position of its output.
class Windows {
 public:
  // `x` is the shape of the Conv's input.
  Windows(const Conv& conv, const Shape& x, std::span<const int64_t> symbols);

  int64_t count() const { return count_; }

  // Fills one row of `by_group` for each of the Conv's groups, in the order of a row of its weights.
  void read(const float* x, int64_t position, const View& by_group) const;

 private:
  const Window& window_;
  int64_t channels_;
  Shape sizes_;  // These three are for each spatial axis.
  Shape before_;
  Shape output_sizes_;
  int64_t count_;
};

}  // namespace nybble::calibration
