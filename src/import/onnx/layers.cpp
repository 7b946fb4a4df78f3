// Convolution, pooling and matrix products.
#include <algorithm>

#include "base/shape.h"
#include "import/channels_first.h"
#include "import/onnx/idioms.h"
#include "import/onnx/patches.h"
#include "import/onnx/window.h"
#include "import/transposed_conv.h"

namespace nybble::onnx {
namespace {

Values import_conv(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const ValueId weights = call.input(1);
  const Conv conv = {sliding_window(call, kernel_of(call, builder.shape(weights)), builder.shape(x)),
                     listed_groups(call)};
  return {add_channels_first(builder, conv, {x, weights, call.input_or_absent(2)})};
}

Values import_conv_transpose(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const Dims x_shape = builder.shape(x);
  const ValueId weights = call.input(1);
  Window window = listed_window(call, kernel_of(call, builder.shape(weights)), x_shape);
  const Shape extra = per_axis(call, "output_padding", window.rank(), 0);
  const Shape wanted = call.integers("output_shape").value_or(Shape());
  if (!wanted.empty() && wanted.size() < window.rank()) fail("its output_shape {} is too short.", shape_text(wanted));
  const AutoPad mode = auto_pad(call);

  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (!wanted.empty() || keeps_size(mode)) {
      const Dim& size = x_shape[axis + 2];
      const Dim output = wanted.empty() ? size * window.strides[axis] : wanted[wanted.size() - window.rank() + axis];
      const Dim total = (size - 1) * window.strides[axis] + window.extent(axis) + extra[axis] - output;
      window.before[axis] = max(Dim(0), mode == AutoPad::same_upper ? floor_div(total, 2) : ceil_div(total, 2));
      window.after[axis] = total - window.before[axis];
    }
    window.after[axis] = window.after[axis] - extra[axis];
  }
  return {transposed_conv(builder, x, weights, call.input_or_absent(2), window, listed_groups(call))};
}

Values import_pool(const Call& call, Pool::Kind kind) {
  const ValueId x = call.input(0);
  const Window window = sliding_window(call, call.integers("kernel_shape").value_or(Shape()), call.builder().shape(x));
  return {add_channels_first(call.builder(),
                             Pool{kind, window, call.flag("ceil_mode") && auto_pad(call) == AutoPad::none}, {x})};
}

Values import_max_pool(const Call& call) {
  Values outputs = import_pool(call, Pool::Kind::max);
  if (call.has_output(1)) outputs.push_back(places_of_maxima(call, {call.builder(), outputs[0]}).id());
  return outputs;
}

Values import_average_pool(const Call& call) {
  return import_pool(call, call.flag("count_include_pad") ? Pool::Kind::average_with_pads : Pool::Kind::average);
}

int64_t pool_power(const Call& call) {
  const int64_t power = call.integer("p", 2);
  if (power < 1) fail("its p is {}, but must be at least 1.", power);
  return power;
}

ValueId raised(Builder& builder, ValueId x, double power) {
  if (power == 2) return builder.apply(Function::multiply, {x, x});
  if (power == 0.5) return builder.apply(Function::sqrt, {x});
  return power == 1 ? x : with_scalar(builder, Function::power, x, power);
}

// The sums are averages over whole windows, so a window that overhangs gets more padding.
Values import_lp_pool(const Call& call) {
  Builder& builder = call.builder();
  const auto power = static_cast<double>(pool_power(call));
  const ValueId powers = raised(builder, builder.apply(Function::abs, {call.input(0)}), power);
  const Dims shape = builder.shape(powers);
  const Dims pooled = builder.shape(import_pool(call, Pool::Kind::max)[0]);
  Window window = sliding_window(call, call.integers("kernel_shape").value_or(Shape()), shape);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = (pooled[axis + 2] - 1) * window.strides[axis] + window.extent(axis);
    window.after[axis] = max(window.after[axis], reach - window.before[axis] - shape[axis + 2]);
  }
  const ValueId means = add_channels_first(builder, Pool{Pool::Kind::average_with_pads, window}, {powers});
  return {raised(builder,
                 with_scalar(builder, Function::multiply, means, static_cast<double>(element_count(window.kernel))),
                 1 / power)};
}

Values import_global_lp_pool(const Call& call) {
  Builder& builder = call.builder();
  const auto power = static_cast<double>(pool_power(call));
  const ValueId powers = raised(builder, builder.apply(Function::abs, {call.input(0)}), power);
  return {raised(builder, global_pool(builder, powers, Reduce::Kind::sum), 1 / power)};
}

// A vector is a matrix of one row on the left and of one column on the right; the result drops that axis.
Values import_matmul(const Call& call) {
  Builder& builder = call.builder();
  const ValueId a = call.input(0);
  const ValueId b = call.input(1);
  const bool is_row = builder.rank(a) == 1;
  const bool is_column = builder.rank(b) == 1;
  const ValueId y = multiply_matrices(builder, is_row ? builder.reshape(a, {1, builder.shape(a)[0]}) : a,
                                      is_column ? builder.reshape(b, {builder.shape(b)[0], 1}) : b);
  Dims shape = builder.shape(y);
  if (is_row) shape.erase(shape.end() - 2);
  if (is_column) shape.pop_back();
  return {builder.reshape(y, shape)};
}

Values import_gemm(const Call& call) {
  Builder& builder = call.builder();
  const auto matrix = [&](size_t index, const char* flag) {
    return builder.transpose(call.input(index), call.flag(flag) ? Shape{1, 0} : Shape{0, 1});
  };
  const auto scaled = [&](ValueId value, const char* attribute) {
    const float factor = call.real(attribute, 1);
    return factor == 1 ? value
                       : builder.apply(Function::multiply, {value, builder.scalar(factor, builder.dtype(value))});
  };
  const ValueId y = scaled(multiply_matrices(builder, matrix(0, "transA"), matrix(1, "transB")), "alpha");
  if (!call.has_input(2) || call.real("beta", 1) == 0) return {y};
  return {builder.apply(Function::add, {y, scaled(call.input(2), "beta")})};
}

}  // namespace

Operators layer_operators() {
  return {
      {"AveragePool", import_average_pool},
      {"Conv", import_conv},
      {"ConvTranspose", import_conv_transpose},
      {"Gemm", import_gemm},
      {"GlobalAveragePool",
       [](const Call& call) { return Values{global_pool(call.builder(), call.input(0), Reduce::Kind::mean)}; }},
      {"GlobalLpPool", import_global_lp_pool},
      {"GlobalMaxPool",
       [](const Call& call) { return Values{global_pool(call.builder(), call.input(0), Reduce::Kind::max)}; }},
      {"LpPool", import_lp_pool},
      {"MatMul", import_matmul},
      {"MaxPool", import_max_pool},
  };
}

}  // namespace nybble::onnx
