#include "cpu/kernels/strided_loop.h"

#include <algorithm>

namespace nybble::cpu {
namespace {

// A block of this many elements fits the level-1 cache, even when it is read across its rows.
constexpr int64_t kBlockElements = 4096;
constexpr int64_t kTransposedSide = 64;

}  // namespace

StridedLoop::StridedLoop(const Shape& shape, const std::vector<Shape>& strides, double elements_per_cycle,
                         int threads) {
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
      transposes ? kBlockElements / std::clamp<int64_t>(rows_.size, 1, kTransposedSide) : kBlockElements;
  block_count_ = std::clamp<int64_t>(inner_.size, 1, longest_count);
  block_rows_ = std::clamp<int64_t>(rows_.size, 1, kBlockElements / block_count_);
  int64_t blocks = divide_up(rows_.size, block_rows_) * divide_up(inner_.size, block_count_);
  for (const Axis& axis : outer_) blocks *= axis.size;
  blocks_ = Ranges(
      blocks, static_cast<int64_t>(static_cast<double>(block_rows_ * block_count_) / elements_per_cycle) + 50, threads);
}

void StridedLoop::run(FunctionRef<void(const Block&)> body) const {
  const int64_t across = divide_up(inner_.size, block_count_);
  const int64_t down = divide_up(rows_.size, block_rows_);
  blocks_.run([&](int64_t first, int64_t count, int) {
    for (int64_t index = first; index < first + count; ++index) {
      const int64_t column = index % across * block_count_;
      const int64_t row = index / across % down * block_rows_;
      Block block = {std::min(block_rows_, rows_.size - row),
                     std::min(block_count_, inner_.size - column),
                     {},
                     rows_.strides,
                     inner_.strides};
      const auto advance = [&](const Axis& axis, int64_t position) {
        for (size_t array = 0; array < kMostArrays; ++array) block.offsets[array] += position * axis.strides[array];
      };
      advance(inner_, column);
      advance(rows_, row);
      int64_t rest = index / across / down;
      for (auto axis = outer_.rbegin(); axis != outer_.rend(); rest /= axis++->size) advance(*axis, rest % axis->size);
      body(block);
    }
  });
}

}  // namespace nybble::cpu
