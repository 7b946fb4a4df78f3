#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/function_ref.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {

// Walks several strided arrays of one shape together, on threads, in two-dimensional blocks. Axes that every array
// can take as one are merged first. Array 0 is the output; strides and offsets are in elements.
class StridedLoop {
 public:
  static constexpr size_t kMostArrays = 4;
  using PerArray = std::array<int64_t, kMostArrays>;

  struct Block {
    int64_t rows;
    int64_t count;
    PerArray offsets;
    PerArray row_strides;
    PerArray steps;
  };

  // `elements_per_cycle` says how much work is worth a thread.
  StridedLoop(const Shape& shape, const std::vector<Shape>& strides, double elements_per_cycle, int threads);

  void run(FunctionRef<void(const Block&)> body) const;

 private:
  struct Axis {
    int64_t size = 1;
    PerArray strides{};
  };

  std::vector<Axis> outer_;
  Axis rows_;
  Axis inner_;
  int64_t block_rows_ = 1;
  int64_t block_count_ = 1;
  Ranges blocks_;
};

}  // namespace nybble::cpu
