#include <algorithm>

#include "base/elements.h"
#include "import/channels_first.h"
#include "import/onnx/idioms.h"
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

bool are_stored_alike(const Call& call, size_t first, size_t second) {
  return call.builder().dtype(call.input_as_stored(first)) == call.builder().dtype(call.input_as_stored(second));
}

// Of the scale, the bias and the statistics that go with x.
DType wide_dtype(const Builder& builder, ValueId x) {
  return is_half_width_float(builder.dtype(x)) ? DType::float32 : builder.dtype(x);
}

// Gives y, the mean and the inverse deviation.
Values import_norm(const Call& call, bool rms) {
  Builder& builder = call.builder();
  // y has the type of the scale, which may be wider than x's.
  const ValueId x = !call.has_input(1) || are_stored_alike(call, 0, 1) ? call.input_as_stored(0) : call.input(0);
  const Split split(builder.shape(x), resolve_axis(call.integer("axis", -1), builder.rank(x)));
  const auto parameter = [&](size_t index) {
    return call.has_input(index) ? builder.cast(call.input(index), wide_dtype(builder, x)) : kAbsent;
  };
  const ValueId scale = parameter(1);
  const ValueId bias = parameter(2);
  const ValueId scale_vector = as_vector(builder, scale, split);
  const bool scales_apart = scale != kAbsent && scale_vector == kAbsent;
  const ValueId bias_vector = scales_apart ? kAbsent : as_vector(builder, bias, split);
  const bool shifts_apart = bias != kAbsent && bias_vector == kAbsent;

  // A 16-bit y is rounded only once, after its scale and bias.
  const ValueId rows =
      builder.reshape(scales_apart || shifts_apart ? widen(builder, x) : x, split.with_inner({product(split.inner)}));
  const Values outputs =
      builder.add_with_outputs(Norm{rms, call.real("epsilon", 1e-5f)}, {rows, scale_vector, bias_vector});
  ValueId y = builder.reshape(outputs[Norm::kY], builder.shape(x));
  if (scales_apart) y = builder.apply(Function::multiply, {y, scale});
  if (shifts_apart) y = builder.apply(Function::add, {y, bias});
  const auto statistic = [&](Norm::Output index) {
    return builder.cast(builder.reshape(outputs[index], split.with_inner(Dims(split.inner.size(), 1))), DType::float32);
  };
  return {y, statistic(Norm::kMean), statistic(Norm::kInverseDeviation)};
}

Values import_rms_norm(const Call& call) {
  const Values outputs = import_norm(call, true);
  return {outputs[Norm::kY], outputs[Norm::kInverseDeviation]};
}

// Takes dy, x, the scale, the mean unless `rms`, and the inverse deviation. Gives dx, dscale and dbias.
Values import_norm_gradient(const Call& call, bool rms) {
  Builder& builder = call.builder();
  const ValueId x = are_stored_alike(call, 0, 1) ? call.input_as_stored(1) : call.input(1);
  const ValueId dy = builder.cast(call.input_as_stored(0), builder.dtype(x));
  const int64_t axis = resolve_axis(call.integer("axis", -1), builder.rank(x));
  if (builder.rank(dy) != builder.rank(x))
    fail("the gradient {} does not suit the input {}.", dims_text(builder.shape(dy)), dims_text(builder.shape(x)));
  const auto as_rows = [&](ValueId value) {
    const Split own(builder.shape(value), axis);
    return builder.reshape(value, own.with_inner({product(own.inner)}));
  };
  const Split split(builder.shape(x), axis);
  const auto wide = [&](size_t index, Dims shape) {
    return builder.reshape(builder.cast(call.input(index), wide_dtype(builder, x)), std::move(shape));
  };

  const Values outputs = builder.add_with_outputs(
      NormGradient{}, {as_rows(dy), as_rows(x), call.has_input(2) ? wide(2, {product(split.inner)}) : kAbsent,
                       rms ? kAbsent : wide(3, split.with_inner({1})), wide(rms ? 3 : 4, split.with_inner({1}))});
  const Dims scale_shape = call.has_input(2) ? builder.shape(call.input_as_stored(2)) : split.inner;
  return {builder.reshape(outputs[NormGradient::kDx], builder.shape(x)),
          builder.reshape(outputs[NormGradient::kDscale], scale_shape),
          builder.reshape(outputs[NormGradient::kDbias], scale_shape)};
}

// Gives y by the batch's own statistics, and the running ones.
Values train_batch_norm(const Call& call) {
  const Term x = call.term(0);
  const Term rows =
      x.move_axis(resolve_axis(1, x.rank()), 0).reshape({x.length(1), x.length(0) * product(from_axis(x.shape(), 2))});
  const Term mean = rows.reduce(Reduce::Kind::mean, 1);
  const Term centred = rows - mean;
  const Term variance = (centred * centred).reduce(Reduce::Kind::mean, 1);
  const double momentum = call.real("momentum", 0.9f);
  const auto running = [&](size_t index, const Term& now) {
    return (call.term(index) * momentum + now.flatten().cast(call.term(index).dtype()) * (1 - momentum)).id();
  };
  return {batch_norm(call.builder(), x.id(),
                     {call.input(1), call.input(2), mean.id(), variance.id(), call.real("epsilon", 1e-5f)}),
          running(3, mean), running(4, variance)};
}

Values import_batch_norm(const Call& call) {
  if (!call.flag("spatial", true)) fail("spatial=0 is not supported. Export the model for opset 9 or later.");
  if (call.flag("training_mode")) return train_batch_norm(call);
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

// Takes x, what it skips over, the scale, a bias unless `rms`, and a bias for the sum. Gives y, the statistics and the
// sum.
Values import_skip_norm(const Call& call, bool rms) {
  Builder& builder = call.builder();
  const size_t sum_bias = rms ? 3 : 4;
  const ValueId x =
      call.has_input(sum_bias) ? builder.apply(Function::add, {call.input(0), call.input(sum_bias)}) : call.input(0);
  const ValueId sum = builder.apply(Function::add, {x, call.input(1)});
  Values outputs = builder.add_with_outputs(Norm{rms, call.real("epsilon", 1e-12f)},
                                            {sum, call.input(2), rms ? kAbsent : call.input_or_absent(3)});
  outputs.push_back(sum);
  return outputs;
}

// A vector of zeros stays so.
Values import_lp_norm(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const int64_t power = call.integer("p", 2);
  if (power != 1 && power != 2) fail("its p is {}, but must be 1 or 2.", power);
  const Reduce sum = {Reduce::Kind::sum, resolve_axis(call.integer("axis", -1), builder.rank(x))};
  const ValueId length =
      power == 1 ? builder.add(sum, {builder.apply(Function::abs, {x})})
                 : builder.apply(Function::sqrt, {builder.add(sum, {builder.apply(Function::multiply, {x, x})})});
  const ValueId is_zero = with_scalar(builder, Function::equal, length, 0);
  return {builder.apply(Function::divide,
                        {x, builder.apply(Function::select, {is_zero, builder.scalar(1, builder.dtype(x)), length})})};
}

// The window slides along the channels, so each pixel is a channel of the pool.
Values import_local_response_norm(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims shape = builder.shape(x);
  const int64_t size = call.integer("size");
  if (shape.size() < 2 || size < 1 || size > kLongestAxis) fail("it needs channels, and a positive size.");
  const ValueId squares = builder.reshape(builder.apply(Function::multiply, {x, x}),
                                          {shape[0], shape[1], product(std::span(shape).subspan(2))});
  const Window window = {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}};
  const ValueId means = builder.reshape(builder.add(Pool{Pool::Kind::average_with_pads, window}, {squares}), shape);
  const ValueId base =
      with_scalar(builder, Function::add, with_scalar(builder, Function::multiply, means, call.real("alpha", 1e-4f)),
                  call.real("bias", 1));
  return {builder.apply(Function::divide, {x, with_scalar(builder, Function::power, base, call.real("beta", 0.75f))})};
}

Values import_mean_variance_norm(const Call& call) {
  constexpr double kEpsilon = 1e-9;  // The operator's definition adds it to the deviation.
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  // The two flags are from before opset 9.
  const Shape usual_axes = call.flag("across_channels") ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  const auto mean_of = [&, axes = call.integers("axes").value_or(usual_axes)](ValueId value) {
    for (const int64_t axis : axes)
      value = builder.add(Reduce{Reduce::Kind::mean, resolve_axis(axis, builder.rank(x))}, {value});
    return value;
  };
  const ValueId centred = builder.apply(Function::subtract, {x, mean_of(x)});
  if (!call.flag("normalize_variance", true)) return {centred};
  const ValueId deviation =
      builder.apply(Function::sqrt, {mean_of(builder.apply(Function::multiply, {centred, centred}))});
  return {builder.apply(Function::divide, {centred, with_scalar(builder, Function::add, deviation, kEpsilon)})};
}

}  // namespace

Operators norm_operators() {
  return {
      {"BatchNormalization", import_batch_norm},
      {"GroupNormalization", [](const Call& call) { return import_group_norm(call, call.integer("num_groups")); }},
      {"InstanceNormalization", [](const Call& call) { return import_group_norm(call, std::nullopt); }},
      {"LayerNormalization", [](const Call& call) { return import_norm(call, false); }},
      {"LpNormalization", import_lp_norm},
      {"LRN", import_local_response_norm},
      {"MeanVarianceNormalization", import_mean_variance_norm},
      {"RMSNormalization", import_rms_norm},
      {"SimplifiedLayerNormalization", import_rms_norm},
      {"com.microsoft::LayerNormalizationGrad", [](const Call& call) { return import_norm_gradient(call, false); }},
      {"com.microsoft::SkipLayerNormalization", [](const Call& call) { return import_skip_norm(call, false); }},
      {"com.microsoft::SkipSimplifiedLayerNormalization",
       [](const Call& call) { return import_skip_norm(call, true); }},
      {"com.microsoft::SimplifiedLayerNormalizationGrad",
       [](const Call& call) { return import_norm_gradient(call, true); }},
  };
}

}  // namespace nybble::onnx
