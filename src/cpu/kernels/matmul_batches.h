#pragma once

#include <utility>

#include "base/shape.h"
#include "plan/backend.h"

namespace nybble::cpu {

// The batch axes of a [batch..., rows, depth] times b [batch..., depth, columns], which broadcast.
class MatMulBatches {
 public:
  explicit MatMulBatches(const Problem& problem)
      : batch_shape_(problem.outputs[0].shape.begin(), problem.outputs[0].shape.end() - 2),
        a_strides_(broadcast_strides(problem.inputs[0].shape, batch_shape_.size() + 2)),
        b_strides_(broadcast_strides(problem.inputs[1].shape, batch_shape_.size() + 2)) {}

  int64_t count() const { return element_count(batch_shape_); }

  // Where a batch's matrices begin in a and in b, in elements.
  std::pair<int64_t, int64_t> offsets(int64_t batch) const {
    std::pair<int64_t, int64_t> found;
    for (int64_t axis = std::ssize(batch_shape_) - 1; axis >= 0; batch /= batch_shape_[axis--]) {
      found.first += batch % batch_shape_[axis] * a_strides_[axis];
      found.second += batch % batch_shape_[axis] * b_strides_[axis];
    }
    return found;
  }

 private:
  Shape batch_shape_;
  Shape a_strides_;
  Shape b_strides_;
};

}  // namespace nybble::cpu
