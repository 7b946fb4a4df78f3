#include "cpu/kernels/strided_loop.h"

#include <algorithm>

namespace nybble::cpu {
namespace {

constexpr int64_t kTransposedSide = 64;

}  // namespace

StridedLoop::StridedLoop(const Shape& shape, const std::vector<Shape>& strides, double elements_per_cycle, int threads,
                         int64_t block_elements) {
  for (size_t index = 0; index < shape.size(); ++index) {
    if (shape[index] == 1) continue;
    Axis axis = {shape[index]};
    bool continues = !outer_.empty();
    for (size_t array = 0; array < strides.size(); ++array) {
      axis.strides[array] = strides[array][index];
      continues = continues && outer_.back().strides[array] == axis.strides[array] * axis.size;
    }
    if (continues) {
      outer_.back() = {outer_.back().size * axis.size, axis.strides};
    } else {
      outer_.push_back(axis);
    }
  }
  const auto take = [this](std::vector<Axis>::iterator position) {
    const Axis axis = *position;
    outer_.erase(position);
    return axis;
  };
  inner_.strides.fill(1);
  if (!outer_.empty()) inner_ = take(outer_.end() - 1);

  // When the first input is read across its rows, the block's other axis is the one along them.
  const auto along = std::ranges::find_if(outer_, [](const Axis& axis) { return axis.strides[1] == 1; });
  const bool transposes = inner_.strides[1] > 1 && along != outer_.end();
  if (!outer_.empty()) rows_ = take(transposes ? along : outer_.end() - 1);

  const int64_t longest_count =
      transposes ? block_elements / std::clamp<int64_t>(rows_.size, 1, kTransposedSide) : block_elements;
  const int64_t count = std::clamp<int64_t>(inner_.size, 1, longest_count);
  first_ = {std::clamp<int64_t>(rows_.size, 1, block_elements / count), count, {}, rows_.strides, inner_.strides};
  int64_t blocks = divide_up(rows_.size, first_.rows) * divide_up(inner_.size, count);
  for (const Axis& axis : outer_) blocks *= axis.size;
  is_one_block_ = blocks == 1;
  blocks_ =
      Ranges(blocks, static_cast<int64_t>(static_cast<double>(first_.rows * count) / elements_per_cycle) + 50, threads);
}

void StridedLoop::run(FunctionRef<void(const Block&, int slot)> body) const {
  if (is_one_block_) return body(first_, 0);
  const int64_t across = divide_up(inner_.size, first_.count);
  const int64_t down = divide_up(rows_.size, first_.rows);
  const auto advance = [](PerArray& offsets, const Axis& axis, int64_t position) {
    for (size_t array = 0; array < kMostArrays; ++array) offsets[array] += position * axis.strides[array];
  };
  blocks_.run([&](int64_t first, int64_t count, int slot) {
    Block block = first_;
    int64_t column = first % across * first_.count;
    int64_t row = first / across % down * first_.rows;
    for (int64_t plane = first / across / down; count > 0; ++plane, row = 0) {
      PerArray start{};
      int64_t rest = plane;
      for (auto axis = outer_.rbegin(); axis != outer_.rend(); rest /= axis++->size)
        advance(start, *axis, rest % axis->size);
      for (; row < rows_.size && count > 0; row += first_.rows, column = 0) {
        block.rows = std::min(first_.rows, rows_.size - row);
        for (; column < inner_.size && count > 0; column += first_.count, --count) {
          block.count = std::min(first_.count, inner_.size - column);
          block.offsets = start;
          advance(block.offsets, rows_, row);
          advance(block.offsets, inner_, column);
          body(block, slot);
        }
      }
    }
  });
}

}  // namespace nybble::cpu
