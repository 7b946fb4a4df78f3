#pragma once

#include <algorithm>
#include <cstring>

#include "cpu/kernels/cells.h"
#include "cpu/kernels/strided_loop.h"
#include "cpu/methods.h"

namespace nybble::cpu {

constexpr double kCopiedPerCycle = 4;

// Copies rows of elements, at any strides.
class BlockCopier {
 public:
  BlockCopier(int64_t element_bytes, const Target& target)
      : element_bytes_(element_bytes), copy_(target.routines.rows.copy) {}

  int64_t element_bytes() const { return element_bytes_; }

  void operator()(const StridedCopy& sizes, const std::byte* source, std::byte* target) const {
    if (sizes.target_step != 1 || sizes.source_step != 1)
      return copy_(static_cast<int>(element_bytes_), sizes, source, target);
    const int64_t rows = sizes.rows;
    const int64_t bytes = sizes.count * element_bytes_;
    const int64_t source_row = sizes.source_row * element_bytes_;
    const int64_t target_row = sizes.target_row * element_bytes_;
    if (source_row == 0 && target_row == bytes && rows >= kFewestDoubledRows)
      return repeat(source, bytes, rows * bytes, target);
    with_cell(bytes, [=](auto cell) {
      for (int64_t row = 0; row < rows; ++row) cell.copy(target + row * target_row, source + row * source_row);
    });
  }

  // From the loop's array 1 to its array 0.
  void run(const StridedLoop& loop, const std::byte* source, std::byte* target) const {
    loop.run([&](const StridedLoop::Block& block, int) {
      (*this)({block.rows, block.count, block.row_strides[1], block.steps[1], block.row_strides[0], block.steps[0]},
              source + block.offsets[1] * element_bytes_, target + block.offsets[0] * element_bytes_);
    });
  }

 private:
  static constexpr int64_t kFewestDoubledRows = 64;

  static void repeat(const std::byte* source, int64_t bytes, int64_t total, std::byte* target) {
    std::memcpy(target, source, bytes);
    for (int64_t done = bytes; done < total; done *= 2)
      std::memcpy(target + done, target, std::min(done, total - done));
  }

  int64_t element_bytes_;
  decltype(RowRoutines::copy) copy_;
};

}  // namespace nybble::cpu
