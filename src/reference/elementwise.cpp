#include <algorithm>
#include <cmath>
#include <numbers>

#include "reference/operations.h"

namespace nybble::reference {
namespace {

// NaN stays NaN, and `high` wins when the bounds cross.
double clamp(double value, double low, double high) { return std::min(std::max(value, low), high); }

double sigmoid(double value) { return 1 / (1 + std::exp(-value)); }

template <class Number>
Number to_divisors_sign(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

// Overflow wraps, and dividing by zero gives zero. Integer is uint64_t for that dtype and int64_t for the others.
template <class Integer>
uint64_t evaluate_integers(const Elementwise& op, Integer a, Integer b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool by_minus_one = std::is_signed_v<Integer> && b == static_cast<Integer>(-1);
  const Integer remainder = b == 0 || by_minus_one ? 0 : a % b;
  switch (op.function) {
    case Function::abs: return a > 0 ? x : -x;
    case Function::negate: return -x;
    case Function::floor:
    case Function::ceil:
    case Function::round: return x;
    case Function::add: return x + y;
    case Function::subtract: return x - y;
    case Function::multiply: return x * y;
    case Function::divide:
      if (by_minus_one) return -x;
      return b == 0 ? 0 : a / b;
    case Function::modulo: return to_divisors_sign(remainder, b);
    case Function::remainder: return remainder;
    case Function::power: return integer_power(a, b);
    case Function::min: return std::min(a, b);
    case Function::max: return std::max(a, b);
    case Function::prelu: return a > 0 ? x : x * y;
    case Function::bit_and: return x & y;
    case Function::bit_or: return x | y;
    case Function::bit_xor: return x ^ y;
    case Function::shift_left: return y < 64 ? x << y : 0;
    case Function::shift_right: return y < 64 ? a >> y : a >> 32 >> 32;
    case Function::equal: return a == b ? 1 : 0;
    case Function::less: return a < b ? 1 : 0;
    case Function::less_equal: return a <= b ? 1 : 0;
    default: {
      const double real = evaluate(op, static_cast<double>(a));
      return load_integer(DType::float64, &real, 0);
    }
  }
}

}  // namespace

double evaluate(const Elementwise& op, double a, double b) {
  switch (op.function) {
    case Function::abs: return std::abs(a);
    case Function::negate: return -a;
    case Function::sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Function::floor: return std::floor(a);
    case Function::ceil: return std::ceil(a);
    case Function::round: return std::nearbyint(a);
    case Function::sqrt: return std::sqrt(a);
    case Function::exp: return std::exp(a);
    case Function::log: return std::log(a);
    case Function::sin: return std::sin(a);
    case Function::cos: return std::cos(a);
    case Function::atan: return std::atan(a);
    case Function::tanh: return std::tanh(a);
    case Function::erf: return std::erf(a);
    case Function::sigmoid: return sigmoid(a);
    case Function::softplus: return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case Function::clamp: return clamp(a, op.alpha, op.beta);
    case Function::leaky_relu: return a < 0 ? op.alpha * a : a;
    case Function::elu: return a < 0 ? op.alpha * std::expm1(a) : a;
    case Function::hard_sigmoid: return clamp(op.alpha * a + op.beta, 0, 1);
    case Function::hard_swish: return a * clamp(a / 6 + 0.5, 0, 1);
    case Function::gelu: return a / 2 * std::erfc(-a / std::numbers::sqrt2);
    case Function::gelu_tanh:
      return a / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (a + 0.044715 * a * a * a)));
    case Function::silu: return a * sigmoid(a);
    case Function::snap:  // The quotient is rounded to float32 first, as ONNX defines it.
      return op.alpha * clamp(std::nearbyint(static_cast<float>(a) / op.alpha), -op.beta, kLargestByte - op.beta);
    case Function::add: return a + b;
    case Function::subtract: return a - b;
    case Function::multiply: return a * b;
    case Function::divide: return a / b;
    case Function::modulo: return to_divisors_sign(std::fmod(a, b), b);
    case Function::remainder: return std::fmod(a, b);
    case Function::power: return std::pow(a, b);
    case Function::min: return std::isnan(b) ? b : std::min(a, b);
    case Function::max: return std::isnan(b) ? b : std::max(a, b);
    case Function::prelu: return a < 0 ? a * b : a;
    case Function::equal: return a == b ? 1 : 0;
    case Function::less: return a < b ? 1 : 0;
    case Function::less_equal: return a <= b ? 1 : 0;
    case Function::bit_and:
    case Function::bit_or:
    case Function::bit_xor:
    case Function::shift_left:
    case Function::shift_right:
    case Function::select: break;
  }
  assertion_failed("a function of one or two operands", __FILE_NAME__, __LINE__);
}

void run(const Elementwise& op, const Call& call) {
  const Output& y = call.outputs[0];
  std::vector<Shape> strides;
  strides.reserve(call.inputs.size());
  for (const Input& input : call.inputs) strides.push_back(broadcast_strides(input.shape, y.shape.size()));

  for_each_position(y.shape, [&](int64_t index, const Shape& position) {
    const Input& a = call.inputs.front();
    const Input& b = call.inputs.back();
    const int64_t in_a = offset_of(position, strides.front());
    const int64_t in_b = offset_of(position, strides.back());
    if (op.function == Function::select) {
      const size_t chosen = a.integer(in_a) != 0 ? 1 : 2;
      y.copy(index, call.inputs[chosen], offset_of(position, strides[chosen]));
    } else if (is_float(a.dtype)) {
      y.set_real(index, evaluate(op, a.real(in_a), b.real(in_b)));
    } else {
      const uint64_t result = a.dtype == DType::uint64
                                  ? evaluate_integers<uint64_t>(op, a.integer(in_a), b.integer(in_b))
                                  : evaluate_integers<int64_t>(op, a.integer(in_a), b.integer(in_b));
      y.set_integer(index, static_cast<int64_t>(result));
    }
  });
}

double value_of(double code, ByteGrid grid) { return grid.unit != 0 ? grid.unit * (code - grid.zero) : code; }

double code_of(double value, ByteGrid grid) {
  if (grid.unit == 0) return value;
  return std::isnan(value) ? 0 : std::nearbyint(evaluate(snap_to(grid), value) / grid.unit) + grid.zero;
}

void run(const Recode& op, const Call& call) {
  const Input* b = call.optional(1);
  for (int64_t i = 0; i < call.inputs[0].size; ++i) {
    const double sum = value_of(call.inputs[0].real(i), op.a) + (b != nullptr ? value_of(b->real(i), op.b) : 0);
    call.outputs[0].set_real(i, code_of(sum, op.y));
  }
}

void run(const Translate& /*op*/, const Call& call) {
  for (int64_t i = 0; i < call.inputs[0].size; ++i) call.outputs[0].copy(i, call.inputs[1], call.inputs[0].integer(i));
}

void run(const Reinterpret& /*op*/, const Call& call) {
  for (int64_t index = 0; index < call.inputs[0].size; ++index) call.outputs[0].copy(index, call.inputs[0], index);
}

void run(const Formula& op, const Call& call) {
  std::vector<Input> operands = call.inputs;
  std::vector<DType> dtypes;
  dtypes.reserve(operands.size());
  for (const Input& input : operands) dtypes.push_back(input.dtype);
  dtypes = op.operand_dtypes(dtypes);
  std::vector<Tensor> results;
  for (const Formula::Part& part : op.parts) {
    const auto* const slice = std::get_if<Slice>(&part.op);
    const Shape shape = slice != nullptr ? constant_values(slice->sizes).value() : call.outputs[0].shape;
    Tensor& result = results.emplace_back(Tensor::zeros(dtypes[operands.size()], shape));
    const Operand type = {true, result.dtype(), shape, result.size()};
    Call own = {.outputs = {{type, result.mutable_data()}}};
    for (const int64_t operand : part.operands) own.inputs.push_back(operands[operand]);
    if (slice != nullptr) run(strided_view(*slice, own.inputs[0].shape, shape.size()).value(), own);
    if (const auto* map = std::get_if<Elementwise>(&part.op)) run(*map, own);
    if (const auto* cast = std::get_if<Cast>(&part.op)) run(*cast, own);
    operands.push_back({type, result.data()});
  }
  std::memcpy(call.outputs[0].data, results.back().data(), results.back().byte_size());
}

void run(const Cast& op, const Call& call) {
  const Input& x = call.inputs[0];
  convert_elements(x.dtype, x.data, op.to, call.outputs[0].data, x.size);
}

}  // namespace nybble::reference
