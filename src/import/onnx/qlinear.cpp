// Operators on quantised tensors. Each is its float operator, between a dequantisation and a quantisation.
#include "import/channels_first.h"
#include "import/onnx/known_codes.h"
#include "import/onnx/quantization.h"
#include "import/onnx/window.h"

namespace nybble::onnx {
namespace {

constexpr int64_t kRowAxis = -2;
constexpr int64_t kColumnAxis = -1;

// An input that its scale and zero point follow.
Term real_input(const Call& call, size_t index, int64_t axis = 1) {
  return dequantized(call, call.input(index), levels_at(call, index + 1, index + 2, axis));
}

LayerInput layer_input(const Call& call, size_t index) {
  return on_given_grid(call, call.input(index), levels_at(call, index + 1, index + 2, kRowAxis));
}

// With the scale at `index` and the zero point after it. Without a zero point, it has the type of the input `like`.
Values quantized_output(const Call& call, ValueId y, size_t index, size_t like = 0) {
  return {quantized(call, {call.builder(), y}, levels_at(call, index, index + 1, kRowAxis), call.term(like).dtype())};
}

Term convolved(const Call& call, const LayerInput& x, const Term& weights, ValueId bias = kAbsent) {
  const Conv conv = {sliding_window(call, kernel_of(call, weights.shape()), x.values.shape()), listed_groups(call)};
  Values inputs = x.with_weights(weights.id());
  inputs.resize(std::max<size_t>(inputs.size(), Conv::kBias + 1), kAbsent);
  inputs[Conv::kBias] = bias;
  return {call.builder(), add_channels_first(call.builder(), conv, std::move(inputs))};
}

Term integer_bias(const Call& call, size_t index) {
  return call.term(index).cast(DType::float32) * (call.term(1).flatten() * call.term(4).flatten());
}

Values import_qlinear_conv(const Call& call) {
  const ValueId bias = call.has_input(8) ? integer_bias(call, 8).id() : kAbsent;
  return quantized_output(call, convolved(call, layer_input(call, 0), real_input(call, 3, 0), bias).id(), 6);
}

Values import_qlinear_matmul(const Call& call) {
  return quantized_output(call, layer_product(call, layer_input(call, 0), real_input(call, 3, kColumnAxis)).id(), 6);
}

Values import_qgemm(const Call& call) {
  LayerInput a = layer_input(call, 0);
  if (call.flag("transA")) a.values = a.values.transpose({1, 0});
  const Term b = call.flag("transB") ? real_input(call, 3, 0).transpose({1, 0}) : real_input(call, 3, 1);
  Term y = layer_product(call, a, b);
  if (call.has_input(6)) y = y + integer_bias(call, 6);
  y = y * call.real("alpha", 1);
  return call.has_input(7) ? quantized_output(call, y.id(), 7) : Values{y.id()};
}

// float32 holds the sum of any 256 products of bytes exactly, so layers can multiply that much of the depth at a time.
std::optional<Term> sums_by_layers(const Call& call, const LayerInput& x, const Term& weights) {
  constexpr int64_t kExactDepth = 256;
  constexpr int64_t kMostLayers = 64;
  if (x.values.rank() == 0 || weights.rank() != 2 || !call.builder().is_foldable(weights.id())) return std::nullopt;
  const int64_t depth = weights.length(0).value();
  const int64_t axis = x.values.rank() - 1;
  if (depth == 0 || depth > kExactDepth * kMostLayers || x.values.length(axis) != depth) return std::nullopt;
  std::optional<Term> total;
  const int64_t step = round_up(divide_up(depth, divide_up(depth, kExactDepth)), kSmallestGroup);
  for (int64_t first = 0; first < depth; first += step) {
    const int64_t count = std::min(step, depth - first);
    const LayerInput part = {x.values.narrow(axis, first, count), x.unit, x.zero};
    const Values inputs = part.with_weights(weights.narrow(0, first, count).transpose({1, 0}).id());
    const Term sums =
        Term(call.builder(), call.builder().add(Conv{.needs_float_input = true}, inputs)).cast(DType::int32);
    total = total ? *total + sums : sums;
  }
  return total;
}

// Nearly always the sums are only wanted as floats, which one layer computes.
template <bool IsConv>
Values import_integer_product(const Call& call) {
  Builder& builder = call.builder();
  const Levels of_x = {kAbsent, call.stored_or_absent(2), kRowAxis};
  const Term weights = dequantized(call, call.input(1), {kAbsent, call.stored_or_absent(3), IsConv ? 0 : kColumnAxis});
  const LayerInput x = on_given_grid(call, call.input(0), of_x);
  const Term y = IsConv ? convolved(call, x, weights) : layer_product(call, x, weights);

  const LayerInput steps =
      on_given_grid(call, call.input(0), {builder.scalar(1, DType::float32), of_x.zero_point, kRowAxis});
  std::optional<Term> sums = IsConv ? std::nullopt : sums_by_layers(call, steps, weights);
  if (!sums) {
    const Values exact = {steps.values.cast(DType::float64).id(), weights.cast(DType::float64).id()};
    sums = Term(builder, call.as(IsConv ? "Conv" : "MatMul", exact)[0]).cast(DType::int32);
  }
  call.known_codes().note(sums->id(), LayerSums{y.id(), x.unit});
  return {sums->id()};
}

Values with_bias(const Call& call, const Term& y, size_t index) {
  return {call.has_input(index) ? (y + call.term(index)).id() : y.id()};
}

Values import_dynamic_matmul(const Call& call) {
  return with_bias(call, layer_product(call, on_own_grid(call.term(0)), real_input(call, 1, kColumnAxis)), 4);
}

Values import_matmul_to_float(const Call& call) {
  const LayerInput a = on_given_grid(call, call.input(0), levels_at(call, 2, 4, kRowAxis));
  return with_bias(call, layer_product(call, a, dequantized(call, call.input(1), levels_at(call, 3, 5, kColumnAxis))),
                   6);
}

Values of_one(const Call& call, const char* op_type) {
  return quantized_output(call, call.as(op_type, {real_input(call, 0).id()})[0], 3);
}

Values of_two(const Call& call, const char* op_type) {
  return quantized_output(call, call.as(op_type, {real_input(call, 0).id(), real_input(call, 3).id()})[0], 6);
}

Values quantized_pool(const Call& call, const char* op_type) {
  if (!call.flag("channels_last")) return of_one(call, op_type);
  const Term x = real_input(call, 0);
  const int64_t last = resolve_axis(-1, x.rank());
  const ValueId y = call.as(op_type, {x.move_axis(last, resolve_axis(1, x.rank())).id()})[0];
  return quantized_output(call, call.builder().move_axis(y, 1, last), 3);
}

Values import_qlinear_softmax(const Call& call) {
  if (call.integer("opset", 13) >= 13) return of_one(call, "Softmax");
  const Term x = real_input(call, 0);
  const Dims shape = x.shape();
  const int64_t axis = resolve_axis(call.integer("axis", 1), x.rank());
  const Term rows = x.reshape({product(before_axis(shape, axis)), product(from_axis(shape, axis))});
  return quantized_output(call, rows.apply(Softmax{}).reshape(shape).id(), 3);
}

Values import_qlinear_concat(const Call& call) {
  Values parts = {real_input(call, 2).id()};
  for (size_t index = 5; index < call.input_count(); index += 3) parts.push_back(real_input(call, index).id());
  return quantized_output(call, call.as("Concat", parts)[0], 0, 2);
}

Values import_qlinear_where(const Call& call) {
  return quantized_output(call, where(call.term(0), real_input(call, 1), real_input(call, 4)).id(), 7, 1);
}

}  // namespace

Operators qlinear_operators() {
  return {
      {"ConvInteger", import_integer_product<true>},
      {"MatMulInteger", import_integer_product<false>},
      {"QLinearConv", import_qlinear_conv},
      {"QLinearMatMul", import_qlinear_matmul},
      {"com.microsoft::DynamicQuantizeMatMul", import_dynamic_matmul},
      {"com.microsoft::MatMulIntegerToFloat", import_matmul_to_float},
      {"com.microsoft::QGemm", import_qgemm},
      {"com.microsoft::QLinearAdd", [](const Call& call) { return of_two(call, "Add"); }},
      {"com.microsoft::QLinearAveragePool", [](const Call& call) { return quantized_pool(call, "AveragePool"); }},
      {"com.microsoft::QLinearConcat", import_qlinear_concat},
      {"com.microsoft::QLinearGlobalAveragePool",
       [](const Call& call) { return quantized_pool(call, "GlobalAveragePool"); }},
      {"com.microsoft::QLinearLeakyRelu", [](const Call& call) { return of_one(call, "LeakyRelu"); }},
      {"com.microsoft::QLinearMul", [](const Call& call) { return of_two(call, "Mul"); }},
      {"com.microsoft::QLinearSigmoid", [](const Call& call) { return of_one(call, "Sigmoid"); }},
      {"com.microsoft::QLinearSoftmax", import_qlinear_softmax},
      {"com.microsoft::QLinearWhere", import_qlinear_where},
  };
}

}  // namespace nybble::onnx
