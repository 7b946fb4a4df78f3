#include "quant/arrangement.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

#include "base/shape.h"

namespace nybble {
namespace {

constexpr int64_t kPaddingOffset = -1;

// For each axis of a step's result, what each position along it adds to an element's index in the input.
std::vector<Shape> offsets_by_axis(const Rearrangement& step) {
  const Shape strides = dense_strides(step.shape);
  const Shape result = step.result_shape();
  std::vector<Shape> offsets(result.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    for (int64_t i = 0; i < result[axis]; ++i) {
      if (step.is_transpose()) {
        offsets[axis].push_back(i * strides[step.order[axis]]);
      } else {
        const int64_t position = step.starts[axis] + i * step.steps[axis];
        offsets[axis].push_back(position >= 0 && position < step.shape[axis] ? position * strides[axis]
                                                                             : kPaddingOffset);
      }
    }
  }
  return offsets;
}

// `target` has room for `bytes`, and starts as zeros.
void gather_elements(std::span<const Shape> axes, size_t size, const std::byte* source, std::byte* target,
                     size_t bytes) {
  const size_t bytes_each = bytes / axes.front().size();
  for (const int64_t offset : axes.front()) {
    if (offset != kPaddingOffset && axes.size() == 1) {
      std::memcpy(target, source + offset * size, size);
    } else if (offset != kPaddingOffset) {
      gather_elements(axes.subspan(1), size, source + offset * size, target, bytes_each);
    }
    target += bytes_each;
  }
}

}  // namespace

Shape Rearrangement::result_shape() const {
  if (!is_transpose()) return sizes;
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

void Arrangement::transpose(Shape shape, Shape order) {
  if (!steps_.empty() && steps_.back().is_transpose() && steps_.back().result_shape() == shape) {
    for (int64_t& axis : order) axis = steps_.back().order[axis];
    shape = std::move(steps_.back().shape);
    steps_.pop_back();
  }
  Shape long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return shape[axis] == 1; });
  if (!std::ranges::is_sorted(long_axes)) steps_.push_back({std::move(shape), std::move(order)});
}

void Arrangement::window(Shape shape, Shape starts, Shape steps, Shape sizes) {
  bool is_whole = sizes == shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (sizes[axis] <= 1) steps[axis] = 1;
    is_whole = is_whole && starts[axis] == 0 && steps[axis] == 1;
  }
  if (!is_whole) steps_.push_back({std::move(shape), {}, std::move(starts), std::move(steps), std::move(sizes)});
}

Tensor Arrangement::apply(Tensor tensor) const {
  for (const Rearrangement& step : steps_) {
    Tensor result = Tensor::zeros(tensor.dtype(), step.result_shape());
    if (result.size() != 0) {
      gather_elements(offsets_by_axis(step), size_of(tensor.dtype()), tensor.data(), result.mutable_data(),
                      result.byte_size());
    }
    tensor = std::move(result);
  }
  return tensor;
}

Tensor Arrangement::places(int64_t count) const {
  const Tensor numbers = Tensor::zeros(DType::int64, {count});
  const std::span<int64_t> values = numbers.mutable_values<int64_t>();
  std::iota(values.begin(), values.end(), int64_t{1});
  return apply(numbers);
}

}  // namespace nybble
