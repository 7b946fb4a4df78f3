#include "import/transposed_conv.h"

#include <algorithm>

#include "base/shape.h"
#include "ir/axes.h"

namespace nybble {
namespace {

ValueId pad_after(Builder& builder, ValueId value, int64_t axis, int64_t amount) {
  if (amount == 0) return value;
  Pad pad = {Pad::Mode::constant, Dims(builder.rank(value), 0), Dims(builder.rank(value), 0)};
  pad.after[axis] = amount;
  return builder.add(std::move(pad), {value});
}

// Along one axis, output q * stride + p is the sum over t of x[q - t * dilation] * w[t * stride + p]. With a stride,
// the dilation is written out as zeros instead.
struct Axis {
  int64_t kernel;
  int64_t stride;
  int64_t gap;  // The zeros written between neighbouring weights.
  int64_t dilation;
  int64_t taps;

  Axis(const Window& window, size_t axis)
      : kernel(window.kernel[axis]),
        stride(window.strides[axis]),
        gap(stride > 1 ? window.dilations[axis] - 1 : 0),
        dilation(stride > 1 ? 1 : window.dilations[axis]),
        taps(stride > 1 ? divide_up(window.extent(axis), stride) : kernel) {}

  int64_t reach() const { return (taps - 1) * dilation; }
};

// Splits one kernel axis of `weights` in two, taps and positions within a stride, and reverses the taps.
ValueId split_kernel_axis(Builder& builder, ValueId weights, int64_t index, const Axis& axis) {
  const auto with_sizes = [shape = builder.shape(weights), index](const Dims& sizes) {
    Dims result = shape;
    result.insert(result.erase(result.begin() + index), sizes.begin(), sizes.end());
    return result;
  };
  const int64_t length = axis.taps * axis.stride;
  const int64_t spread = axis.kernel * (axis.gap + 1);
  weights = pad_after(builder, builder.reshape(weights, with_sizes({axis.kernel, 1})), index + 1, axis.gap);
  weights =
      pad_after(builder, builder.reshape(weights, with_sizes({spread})), index, std::max<int64_t>(length - spread, 0));
  const Dims shape = with_sizes({axis.taps, axis.stride});
  weights = builder.reshape(builder.narrow(weights, index, 0, length), shape);
  if (axis.taps == 1) return weights;
  Slice reversal = whole_slice(shape);
  reversal.starts[index] = axis.taps - 1;
  reversal.steps[index] = -1;
  return builder.add(std::move(reversal), {weights});
}

// To [groups * positions * outputs per group, inputs per group, taps...].
ValueId ordinary_weights(Builder& builder, ValueId weights, const std::vector<Axis>& axes, int64_t groups) {
  Dims shape = builder.shape(weights);
  shape[0] = floor_div(shape[0], groups);
  Dims result = {shape[1] * groups, shape[0]};
  shape.insert(shape.begin(), groups);
  weights = builder.reshape(weights, shape);

  Shape order = {0};
  Shape tap_axes;
  for (const Axis& axis : axes) {
    tap_axes.push_back(3 + 2 * std::ssize(tap_axes));
    weights = split_kernel_axis(builder, weights, tap_axes.back(), axis);
    order.push_back(tap_axes.back() + 1);
    result[0] = result[0] * axis.stride;
    result.emplace_back(axis.taps);
  }
  order.insert(order.end(), {2, 1});
  order.insert(order.end(), tap_axes.begin(), tap_axes.end());
  return builder.reshape(builder.transpose(weights, order), result);
}

// From [batch, q..., groups * positions * outputs per group] to [batch, q * stride..., groups * outputs per group].
ValueId deal_out(Builder& builder, ValueId y, const std::vector<Axis>& axes, int64_t groups, const Dim& group_outputs) {
  const auto rank = std::ssize(axes);
  Dims split = builder.shape(y);
  Dims merged = split;
  split.back() = groups;
  merged.back() = group_outputs * groups;
  if (merged == builder.shape(y)) return y;
  Shape order = {0};
  for (int64_t i = 0; i < rank; ++i) {
    split.emplace_back(axes[i].stride);
    merged[i + 1] = merged[i + 1] * axes[i].stride;
    order.insert(order.end(), {i + 1, rank + 2 + i});
  }
  split.push_back(group_outputs);
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  return builder.reshape(builder.transpose(builder.reshape(y, split), order), merged);
}

}  // namespace

ValueId transposed_conv(Builder& builder, ValueId x, ValueId weights, ValueId bias, const Window& window,
                        int64_t groups) {
  const Dims x_shape = builder.shape(x);
  const Dim group_outputs = builder.shape(weights)[1];
  const size_t rank = window.rank();
  std::vector<Axis> axes;
  Conv conv = {.groups = groups};
  Dims starts;
  Dims sizes;
  for (size_t i = 0; i < rank; ++i) {
    const Axis& axis = axes.emplace_back(window, i);
    const Dim& input = x_shape[i + 2];
    sizes.push_back((input - 1) * axis.stride + window.extent(i) - window.before[i] - window.after[i]);
    builder.assume().require(is_less(0, sizes.back()), "the pads leave no output from {}.", {x_shape});
    // Only the values of q that survive the crop are computed, as far as pads that are not negative allow.
    const Dim first = min(floor_div(window.before[i], axis.stride), Dim(axis.reach()));
    const Dim end = max(ceil_div(window.before[i] + sizes.back(), axis.stride), input);
    starts.push_back(window.before[i] - first * axis.stride);
    conv.window.kernel.push_back(axis.taps);
    conv.window.strides.push_back(1);
    conv.window.dilations.push_back(axis.dilation);
    conv.window.before.push_back(Dim(axis.reach()) - first);
    conv.window.after.push_back(end - input);
  }
  if (bias != kAbsent) {
    const Dims repeated = {groups, element_count(window.strides), group_outputs};
    bias = builder.reshape(builder.expand(builder.reshape(bias, {groups, 1, group_outputs}), repeated),
                           {product(repeated)});
  }

  const int64_t last = builder.rank(x) - 1;
  ValueId y =
      builder.add(conv, {builder.move_axis(x, 1, last), ordinary_weights(builder, weights, axes, groups), bias});
  y = deal_out(builder, y, axes, groups, group_outputs);
  Slice crop = whole_slice(builder.shape(y));
  std::ranges::copy(starts, crop.starts.begin() + 1);
  std::ranges::copy(sizes, crop.sizes.begin() + 1);
  if (crop.sizes != builder.shape(y)) y = builder.add(std::move(crop), {y});
  return builder.move_axis(y, last, 1);
}

}  // namespace nybble
