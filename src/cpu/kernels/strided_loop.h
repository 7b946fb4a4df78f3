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
  static constexpr size_t kMostArrays = Formula::kMostArrays + 1;
  // A block of this many elements fits the level-1 cache, even when it is read across its rows.
  static constexpr int64_t kBlockElements = 4096;
  using PerArray = std::array<int64_t, kMostArrays>;

  struct Block {
    int64_t rows;
    int64_t count;
    PerArray offsets;
    PerArray row_strides;
    PerArray steps;
  };

  // `elements_per_cycle` says how much work is worth a thread.
  StridedLoop(const Shape& shape, const std::vector<Shape>& strides, double elements_per_cycle, int threads,
              int64_t block_elements = kBlockElements);

  // No other is larger.
  const Block& first_block() const { return first_; }
  int64_t tasks() const { return blocks_.tasks(); }
  void run(FunctionRef<void(const Block&, int slot)> body) const;

 private:
  struct Axis {
    int64_t size = 1;
    PerArray strides{};
  };

  std::vector<Axis> outer_;
  Axis rows_;
  Axis inner_;
  Block first_{};
  bool is_one_block_ = false;
  Ranges blocks_;
};

}  // namespace nybble::cpu
