#include <algorithm>

#include "import/blocks.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

// A tensor's axes, split where a norm's begin.
struct Split {
  Dims outer;
  Dims inner;

  Split(const Dims& shape, int64_t axis)
      : outer(shape.begin(), shape.begin() + axis), inner(shape.begin() + axis, shape.end()) {}

  Dims with_inner(const Dims& replacement) const {
    Dims shape = outer;
    shape.insert(shape.end(), replacement.begin(), replacement.end());
    return shape;
  }
};

// A scale or bias as one vector over the normalised axes; absent if it also varies along others.
ValueId as_vector(Builder& builder, ValueId value, const Split& split) {
  if (value == kAbsent) return kAbsent;
  Dims shape = builder.shape(value);
  while (shape.size() > split.inner.size() && shape.front() == 1) shape.erase(shape.begin());
  if (shape.size() > split.inner.size()) return kAbsent;
  return builder.reshape(builder.expand(builder.reshape(value, shape), split.inner), {product(split.inner)});
}

// Gives y, the mean and the inverse deviation.
Values import_norm(const Call& call, bool rms) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Split split(builder.shape(x), resolve_axis(call.integer("axis", -1), builder.rank(x)));
  const auto parameter = [&](size_t index) {
    return call.has_input(index) ? builder.cast(call.input(index), builder.dtype(x)) : kAbsent;
  };
  const ValueId scale = parameter(1);
  const ValueId bias = parameter(2);
  const ValueId scale_vector = as_vector(builder, scale, split);
  const bool scales_apart = scale != kAbsent && scale_vector == kAbsent;
  const ValueId bias_vector = scales_apart ? kAbsent : as_vector(builder, bias, split);

  const ValueId rows = builder.reshape(x, split.with_inner({product(split.inner)}));
  const Values outputs =
      builder.add_with_outputs(Norm{rms, call.real("epsilon", 1e-5f)}, {rows, scale_vector, bias_vector});
  ValueId y = builder.reshape(outputs[Norm::kY], builder.shape(x));
  if (scales_apart) y = builder.apply(Function::multiply, {y, scale});
  if (bias != kAbsent && bias_vector == kAbsent) y = builder.apply(Function::add, {y, bias});
  const auto statistic = [&](Norm::Output index) {
    return builder.cast(builder.reshape(outputs[index], split.with_inner(Dims(split.inner.size(), 1))), DType::float32);
  };
  return {y, statistic(Norm::kMean), statistic(Norm::kInverseDeviation)};
}

Values import_rms_norm(const Call& call) {
  const Values outputs = import_norm(call, true);
  return {outputs[Norm::kY], outputs[Norm::kInverseDeviation]};
}

// With u = (x - mean) * r and g = dy * scale:  dx = r * (g - mean(g) - u * mean(g * u)), dscale = sum(dy * u), dbias =
// sum(dy).
Values import_layer_norm_gradient(const Call& call) {
  using enum Function;
  Builder& builder = call.builder();
  const Dims shape = builder.shape(call.input(1));
  const DType dtype = builder.dtype(call.input(1));
  const Split split(shape, resolve_axis(call.integer("axis", -1), std::ssize(shape)));
  const Dim rows = product(split.outer);
  const Dim length = product(split.inner);
  const auto matrix = [&](size_t index, const Dim& height, const Dim& width) {
    return builder.reshape(builder.cast(call.input(index), dtype), {height, width});
  };
  const auto row_mean = [&](ValueId value) { return builder.add(Reduce{Reduce::Kind::mean, 1}, {value}); };
  const auto column_sum = [&](ValueId value) {
    return builder.reshape(builder.add(Reduce{Reduce::Kind::sum, 0}, {value}), builder.shape(call.input(2)));
  };

  const ValueId dy = matrix(0, rows, length);
  const ValueId r = matrix(4, rows, 1);
  const ValueId u =
      builder.apply(multiply, {builder.apply(subtract, {matrix(1, rows, length), matrix(3, rows, 1)}), r});
  const ValueId g = builder.apply(multiply, {dy, matrix(2, 1, length)});
  const ValueId along_u = builder.apply(multiply, {u, row_mean(builder.apply(multiply, {g, u}))});
  const ValueId dx =
      builder.apply(multiply, {builder.apply(subtract, {builder.apply(subtract, {g, row_mean(g)}), along_u}), r});
  return {builder.reshape(dx, shape), column_sum(builder.apply(multiply, {dy, u})), column_sum(dy)};
}

Values import_batch_norm(const Call& call) {
  if (call.flag("training_mode") || !call.flag("spatial", true))
    fail("only per-channel batch norm in inference mode is supported.");
  return {batch_norm(call.builder(), call.input(0),
                     {call.input(1), call.input(2), call.input(3), call.input(4), call.real("epsilon", 1e-5f)})};
}

// An instance norm has a group for each channel.
Values import_group_norm(const Call& call, const std::optional<int64_t>& group_count) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  if (shape.size() < 2 || group_count.value_or(1) < 1) fail("it needs channels, and at least one group of them.");
  const Dim groups = group_count ? *group_count : shape[1];
  const Dim group_size = floor_div(shape[1], groups);
  const ValueId rows = builder.reshape(x, {shape[0], groups, group_size * product(std::span(shape).subspan(2))});
  const ValueId normalised = builder.reshape(builder.add(Norm{.epsilon = call.real("epsilon", 1e-5f)}, {rows}), shape);
  const auto parameter = [&](size_t index) {
    ValueId vector = call.input(index);
    if (group_count && call.opset() < 21)
      vector = builder.expand(builder.reshape(vector, {groups, 1}), {groups, group_size});
    return along_channels(builder, vector, std::ssize(shape));
  };
  return {builder.apply(Function::add, {builder.apply(Function::multiply, {normalised, parameter(1)}), parameter(2)})};
}

}  // namespace

Operators norm_operators() {
  return {
      {"BatchNormalization", import_batch_norm},
      {"GroupNormalization", [](const Call& call) { return import_group_norm(call, call.integer("num_groups")); }},
      {"InstanceNormalization", [](const Call& call) { return import_group_norm(call, std::nullopt); }},
      {"LayerNormalization", [](const Call& call) { return import_norm(call, false); }},
      {"RMSNormalization", import_rms_norm},
      {"SimplifiedLayerNormalization", import_rms_norm},
      {"com.microsoft::LayerNormalizationGrad", import_layer_norm_gradient},
  };
}

}  // namespace nybble::onnx
