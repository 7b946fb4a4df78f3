// Circular and hyperbolic functions and their inverses, in forms that neither cancel nor overflow early.
#include <numbers>

#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

template <Term (*Formula)(const Term&)>
Values of_formula(const Call& call) {
  const Term x = call.term(0);
  if (!is_float(x.dtype())) fail("its input is {}, not a float type.", name_of(x.dtype()));
  return {Formula(x).id()};
}

template <Function Kind>
Values of_function(const Call& call) {
  return {call.term(0).apply(Kind).id()};
}

Term root(const Term& x) { return x.apply(Function::sqrt); }

// log(1 + x). The quotient makes up for the rounding of the sum.
Term log_of_one_plus(const Term& x) {
  const Term sum = x + 1.0;
  const Term logarithm = sum.apply(Function::log);
  return where(1.0 < x, logarithm, where(equal(sum, 1.0), x, logarithm * (x / (sum - 1.0))));
}

// Both inverse functions come to log(2x), and x * x would overflow.
Term or_if_large(const Term& x, const Term& usual) {
  return where(0x1p28 < x, x.apply(Function::log) + std::numbers::ln2, usual);
}

Term tangent(const Term& x) { return x.apply(Function::sin) / x.apply(Function::cos); }
Term arc_sine(const Term& x) { return (x / root((1.0 - x) * (1.0 + x))).apply(Function::atan); }
Term arc_cosine(const Term& x) { return root((1.0 - x) / (1.0 + x)).apply(Function::atan) * 2.0; }

Term hyperbolic_cosine(const Term& x) {
  const Term half_power = (x.apply(Function::abs) * 0.5).apply(Function::exp);
  const Term large = half_power * 0.5 * half_power;
  return large + 0.25 / large;
}

Term hyperbolic_sine(const Term& x) { return x.apply(Function::tanh) * hyperbolic_cosine(x); }

Term area_sine(const Term& x) {
  const Term size = x.apply(Function::abs);
  const Term square = x * x;
  return x.apply(Function::sign) * or_if_large(size, log_of_one_plus(size + square / (root(square + 1.0) + 1.0)));
}

Term area_cosine(const Term& x) {
  const Term excess = x - 1.0;
  return or_if_large(x, log_of_one_plus(excess + root(excess) * root(x + 1.0)));
}

Term area_tangent(const Term& x) {
  const Term size = x.apply(Function::abs);
  return x.apply(Function::sign) * 0.5 * log_of_one_plus(size * 2.0 / (1.0 - size));
}

// The operands of the step that gave `value`, if it is this function.
std::optional<std::vector<Term>> operands_of(const Term& value, Function function) {
  const nybble::Node* node = value.builder().graph().producer(value.id());
  const auto* op = node != nullptr ? std::get_if<Elementwise>(&node->op) : nullptr;
  if (op == nullptr || op->function != function) return std::nullopt;
  std::vector<Term> operands;
  operands.reserve(node->inputs.size());
  for (const ValueId input : node->inputs) operands.emplace_back(value.builder(), input);
  return operands;
}

// Looks behind steps that change only a number's sign or type.
Term behind_signs_and_casts(Term value) {
  constexpr int kMostSteps = 8;
  for (int step = 0; step < kMostSteps; ++step) {
    const nybble::Node* node = value.builder().graph().producer(value.id());
    const bool is_cast = node != nullptr && std::holds_alternative<Cast>(node->op);
    if (!is_cast && !operands_of(value, Function::abs) && !operands_of(value, Function::negate)) break;
    value = Term(value.builder(), node->inputs[0]);
  }
  return value;
}

// The y and x of a slope that is y / x, or y * (1 / x).
std::optional<std::vector<Term>> sides_of(const Term& slope) {
  if (auto quotient = operands_of(slope, Function::divide)) return quotient;
  const auto factors = operands_of(slope, Function::multiply);
  for (size_t side = 0; factors && side < 2; ++side) {
    if (const auto inverse = operands_of((*factors)[side], Function::divide);
        inverse && constant_scalar(slope.builder(), (*inverse)[0].id()) == 1.0)
      return std::vector{(*factors)[1 - side], (*inverse)[1]};
  }
  return std::nullopt;
}

// ONNX has no atan2, so exporters write Atan(y / x) and then correct the quadrant. That gives NaN at the origin, where
// atan2 gives 0. An empty bin of a spectrum lies there, unless an engine's roundings happen to move it.
Values import_arc_tangent(const Call& call) {
  const Term slope = call.term(0);
  const auto sides = sides_of(behind_signs_and_casts(slope));
  if (!sides) return {slope.apply(Function::atan).id()};
  const Term is_origin = both(equal((*sides)[0], 0.0), equal((*sides)[1], 0.0));
  return {where(is_origin, 0.0, slope).apply(Function::atan).id()};
}

}  // namespace

Operators trigonometric_operators() {
  return {
      {"Acos", of_formula<arc_cosine>},    {"Acosh", of_formula<area_cosine>},
      {"Asin", of_formula<arc_sine>},      {"Asinh", of_formula<area_sine>},
      {"Atan", import_arc_tangent},        {"Atanh", of_formula<area_tangent>},
      {"Cos", of_function<Function::cos>}, {"Cosh", of_formula<hyperbolic_cosine>},
      {"Sin", of_function<Function::sin>}, {"Sinh", of_formula<hyperbolic_sine>},
      {"Tan", of_formula<tangent>},        {"Tanh", of_function<Function::tanh>},
  };
}

}  // namespace nybble::onnx
