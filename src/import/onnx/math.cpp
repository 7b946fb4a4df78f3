// Element-wise operators.
#include <algorithm>

#include "base/elements.h"
#include "import/onnx/idioms.h"
#include "import/onnx/integer_sums.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

template <Function Kind>
Values direct(const Call& call) {
  Values operands;
  for (int i = 0; i < operand_count(Kind); ++i) operands.push_back(call.input(i));
  return {call.builder().apply(Kind, operands)};
}

template <Function Kind>
Values swapped(const Call& call) {
  return {call.builder().apply(Kind, {call.input(1), call.input(0)})};
}

template <Function Kind>
Values chained(const Call& call) {
  ValueId total = call.input(0);
  for (size_t i = 1; i < call.input_count(); ++i) total = call.builder().apply(Kind, {total, call.input(i)});
  return {total};
}

Values with_parameters(const Call& call, Elementwise op) { return {call.builder().add(op, {call.input(0)})}; }

ValueId logical_not(Builder& builder, ValueId x) { return with_scalar(builder, Function::equal, x, 0); }

ValueId reciprocal(Builder& builder, ValueId x) {
  return builder.apply(Function::divide, {builder.scalar(1, builder.dtype(x)), x});
}

Values import_clip(const Call& call) {
  Builder& builder = call.builder();
  ValueId x = call.input(0);
  const auto bound = [&](size_t index, const char* attribute, float fallback) {
    return call.has_input(index) ? constant_scalar(builder, call.input(index)) : call.real(attribute, fallback);
  };
  const std::optional<double> low = bound(1, "min", -kInfinity);
  const std::optional<double> high = bound(2, "max", kInfinity);
  if (low && high && (builder.dtype(x) == DType::float32 || call.opset() < 11)) {
    return with_parameters(call, {Function::clamp, static_cast<float>(*low), static_cast<float>(*high)});
  }
  if (call.has_input(1)) x = builder.apply(Function::max, {x, builder.reshape(call.input(1), {})});
  if (call.has_input(2)) x = builder.apply(Function::min, {x, builder.reshape(call.input(2), {})});
  return {x};
}

Values import_pow(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const ValueId exponent = call.input(1);
  const DType dtype = builder.dtype(x);
  if (const auto constant = constant_scalar(builder, exponent); constant && builder.rank(exponent) <= builder.rank(x)) {
    if (*constant == 1) return {x};
    if (*constant == 2) return {builder.apply(Function::multiply, {x, x})};
    if (*constant == 3) return {builder.apply(Function::multiply, {builder.apply(Function::multiply, {x, x}), x})};
    if (*constant == 0.5 && is_float(dtype)) return {builder.apply(Function::sqrt, {x})};
  }
  const DType working = !is_float(dtype) && is_float(builder.dtype(exponent)) ? DType::float64 : dtype;
  return {
      builder.cast(builder.apply(Function::power, {builder.cast(x, working), builder.cast(exponent, working)}), dtype)};
}

Values import_gelu(const Call& call) {
  const std::string approximation = call.text("approximate", "none");
  if (approximation != "none" && approximation != "tanh")
    fail("the approximation '{}' is unknown.", printable(approximation));
  return with_parameters(call, {approximation == "tanh" ? Function::gelu_tanh : Function::gelu});
}

Values import_swish(const Call& call, float usual_alpha) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const float alpha = call.real("alpha", usual_alpha);
  if (alpha == 1) return {builder.apply(Function::silu, {x})};
  return {builder.apply(Function::multiply,
                        {x, builder.apply(Function::sigmoid, {with_scalar(builder, Function::multiply, x, alpha)})})};
}

Values import_mish(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  return {
      builder.apply(Function::multiply, {x, builder.apply(Function::tanh, {builder.apply(Function::softplus, {x})})})};
}

Values import_selu(const Call& call) {
  const ValueId curve = with_parameters(call, {Function::elu, call.real("alpha", 1.67326319f)})[0];
  return {with_scalar(call.builder(), Function::multiply, curve, call.real("gamma", 1.05070102f))};
}

Values import_softsign(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  return {
      builder.apply(Function::divide, {x, with_scalar(builder, Function::add, builder.apply(Function::abs, {x}), 1)})};
}

Values import_celu(const Call& call) {
  Builder& builder = call.builder();
  const float alpha = call.real("alpha", 1);
  if (!(alpha > 0)) fail("its alpha is {}, but must be positive.", alpha);
  const ValueId curve =
      builder.add(Elementwise{Function::elu, 1}, {with_scalar(builder, Function::divide, call.input(0), alpha)});
  return {with_scalar(builder, Function::multiply, curve, alpha)};
}

Values import_thresholded_relu(const Call& call) {
  Builder& builder = call.builder();
  const ValueId x = call.input(0);
  const ValueId passes = builder.apply(Function::less, {builder.scalar(call.real("alpha", 1), builder.dtype(x)), x});
  return {builder.apply(Function::select, {passes, x, builder.scalar(0, builder.dtype(x))})};
}

Values import_shrink(const Call& call) {
  Builder& builder = call.builder();
  const DType dtype = builder.dtype(call.input(0));
  const ValueId x = is_float(dtype) ? call.input(0) : builder.cast(call.input(0), DType::float64);
  const float threshold = call.real("lambd", 0.5f);
  const float bias = call.real("bias", 0);
  const ValueId is_high = builder.apply(Function::less, {builder.scalar(threshold, builder.dtype(x)), x});
  const ValueId rest = builder.apply(Function::select, {is_high, with_scalar(builder, Function::subtract, x, bias),
                                                        builder.scalar(0, builder.dtype(x))});
  const ValueId is_low = with_scalar(builder, Function::less, x, -threshold);
  return {builder.cast(builder.apply(Function::select, {is_low, with_scalar(builder, Function::add, x, bias), rest}),
                       dtype)};
}

template <Function Kind>
Values after_bias(const Call& call) {
  return {call.builder().apply(Kind, call.has_input(1) ? direct<Function::add>(call) : Values{call.input(0)})};
}

Values import_mean(const Call& call) {
  return {with_scalar(call.builder(), Function::divide, chained<Function::add>(call)[0],
                      static_cast<double>(call.input_count()))};
}

Values import_is_nan(const Call& call) {
  const ValueId x = call.input(0);
  return {logical_not(call.builder(), call.builder().apply(Function::equal, {x, x}))};
}

Values import_is_inf(const Call& call) {
  const Term x = call.term(0);
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  if (!negative && !positive) return {(kInfinity < x).id()};
  return {equal(negative && positive ? x.apply(Function::abs) : x, positive ? kInfinity : -kInfinity).id()};
}

Values import_cast(const Call& call) {
  const DType to = dtype_from_code(call.integer("to"));
  const bool is_rounded = is_float(to) && to != DType::float64;
  return {call.builder().cast(
      is_rounded ? sums_as_floats(call).value_or(call.input_as_stored(0)) : call.input_as_stored(0), to)};
}

Values import_add(const Call& call) {
  Values sum = direct<Function::add>(call);
  note_added_sums(call, sum[0]);
  return sum;
}

Values import_mul(const Call& call) {
  const std::optional<ValueId> scaled = scaled_sums(call);
  return scaled ? Values{*scaled} : direct<Function::multiply>(call);
}

Values import_cast_like(const Call& call) {
  return {call.builder().cast(call.input_as_stored(0), call.builder().dtype(call.input_as_stored(1)))};
}

}  // namespace

// On booleans, min is "and" and max is "or".
Operators math_operators() {
  return {
      {"Abs", direct<Function::abs>},
      {"Add", import_add},
      {"And", direct<Function::min>},
      {"Cast", import_cast},
      {"CastLike", import_cast_like},
      {"Ceil", direct<Function::ceil>},
      {"Celu", import_celu},
      {"Clip", import_clip},
      {"Div", direct<Function::divide>},
      {"Elu", [](const Call& call) { return with_parameters(call, {Function::elu, call.real("alpha", 1)}); }},
      {"Equal", direct<Function::equal>},
      {"Erf", direct<Function::erf>},
      {"Exp", direct<Function::exp>},
      {"Floor", direct<Function::floor>},
      {"Gelu", import_gelu},
      {"Greater", swapped<Function::less>},
      {"GreaterOrEqual", swapped<Function::less_equal>},
      {"HardSigmoid",
       [](const Call& call) {
         return with_parameters(call, {Function::hard_sigmoid, call.real("alpha", 0.2f), call.real("beta", 0.5f)});
       }},
      {"HardSwish", direct<Function::hard_swish>},
      {"Identity", [](const Call& call) { return Values{call.input_as_stored(0)}; }},
      {"IsInf", import_is_inf},
      {"IsNaN", import_is_nan},
      {"LeakyRelu",
       [](const Call& call) { return with_parameters(call, {Function::leaky_relu, call.real("alpha", 0.01f)}); }},
      {"Less", direct<Function::less>},
      {"LessOrEqual", direct<Function::less_equal>},
      {"Log", direct<Function::log>},
      {"Max", chained<Function::max>},
      {"Mean", import_mean},
      {"Min", chained<Function::min>},
      {"Mish", import_mish},
      {"Mod",
       [](const Call& call) {
         return call.flag("fmod") ? direct<Function::remainder>(call) : direct<Function::modulo>(call);
       }},
      {"Mul", import_mul},
      {"Neg", direct<Function::negate>},
      {"Not", [](const Call& call) { return Values{logical_not(call.builder(), call.input(0))}; }},
      {"Or", direct<Function::max>},
      {"PRelu", direct<Function::prelu>},
      {"Pow", import_pow},
      {"Reciprocal", [](const Call& call) { return Values{reciprocal(call.builder(), call.input(0))}; }},
      {"Relu", [](const Call& call) { return with_parameters(call, kRelu); }},
      {"Round", direct<Function::round>},
      {"Selu", import_selu},
      {"Shrink", import_shrink},
      {"Sigmoid", direct<Function::sigmoid>},
      {"Sign", direct<Function::sign>},
      {"Softplus", direct<Function::softplus>},
      {"Softsign", import_softsign},
      {"Sqrt", direct<Function::sqrt>},
      {"Sub", direct<Function::subtract>},
      {"Sum", chained<Function::add>},
      {"Swish", [](const Call& call) { return import_swish(call, 1); }},
      {"ThresholdedRelu", import_thresholded_relu},
      {"Where", direct<Function::select>},
      {"Xor", direct<Function::bit_xor>},
      {"ai.onnx.ml::Binarizer",
       [](const Call& call) {
         return Values{(call.real("threshold", 0) < call.term(0)).cast(call.term(0).dtype()).id()};
       }},
      {"com.microsoft::BiasGelu", after_bias<Function::gelu>},
      {"com.microsoft::FastGelu", after_bias<Function::gelu_tanh>},
      {"com.microsoft::Gelu", direct<Function::gelu>},
      {"com.microsoft::QuickGelu", [](const Call& call) { return import_swish(call, 1.702f); }},
  };
}

}  // namespace nybble::onnx
