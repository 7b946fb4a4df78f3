#include <cmath>
#include <numbers>

#include "compile/rules.h"

namespace nybble::rules {
namespace {

// Exporters print constants to as few as 7 digits. An fp16 model's are coarser, and its arithmetic stays as written.
bool is_near(double value, double expected) { return std::abs(value - expected) <= 1e-5 * std::abs(expected); }

// A tree of multiplications, whatever its order and bracketing.
struct Product {
  double coefficient = 1;
  std::vector<ValueId> factors;

  bool is(double expected, const std::vector<ValueId>& of) const {
    return is_near(coefficient, expected) && factors == of;
  }
};

class Matcher {
 public:
  explicit Matcher(Rewriter& rewriter) : rewriter_(rewriter) {}

  Product product(ValueId value) const {
    Product result;
    multiply(value, kDeepestProduct, result);
    return result;
  }

  // The activation that equals coefficient * x * gate.
  std::optional<Function> activation(double coefficient, ValueId x, ValueId gate) const {
    if (is_near(coefficient, 1)) {
      if (argument(gate, {Function::sigmoid}) == x) return Function::silu;
      if (argument(gate, {Function::hard_sigmoid, 1.0f / 6, 0.5f}) == x) return Function::hard_swish;
    } else if (is_near(coefficient, 1.0 / 6)) {
      if (addend(argument(gate, {Function::clamp, 0, 6}), 3) == x) return Function::hard_swish;
    } else if (is_near(coefficient, 0.5)) {
      const ValueId curve = addend(gate, 1);
      if (product(argument(curve, {Function::erf})).is(1 / std::numbers::sqrt2, {x})) return Function::gelu;
      if (is_gelu_cubic(product(argument(curve, {Function::tanh})), x)) return Function::gelu_tanh;
    }
    return std::nullopt;
  }

 private:
  static constexpr int kDeepestProduct = 4;

  // It stops at a value with other uses: x in these patterns is one, and may itself be a product.
  void multiply(ValueId value, int depth, Product& result) const {
    if (value == kAbsent) return;
    if (const auto scalar = rewriter_.scalar(value)) {
      result.coefficient *= *scalar;
      return;
    }
    const bool open = depth == kDeepestProduct || (depth > 0 && rewriter_.is_used_once(value));
    if (const Node* node = rewriter_.made_by(value, Function::multiply); open && node != nullptr) {
      for (const ValueId input : node->inputs) multiply(input, depth - 1, result);
      return;
    }
    if (const Node* node = rewriter_.made_by(value, Function::divide); open && node != nullptr) {
      if (const auto divisor = rewriter_.scalar(node->inputs[1])) {
        result.coefficient /= *divisor;
        return multiply(node->inputs[0], depth - 1, result);
      }
    }
    result.factors.push_back(value);
  }

  // The u for which `value` is op(u).
  ValueId argument(ValueId value, const Elementwise& op) const {
    const Node* node = value == kAbsent ? nullptr : rewriter_.made_by(value, op.function);
    if (node == nullptr) return kAbsent;
    const auto& found = std::get<Elementwise>(node->op);
    return is_near(found.alpha, op.alpha) && is_near(found.beta, op.beta) ? node->inputs[0] : kAbsent;
  }

  // The u for which `value` is u + constant.
  ValueId addend(ValueId value, float constant) const {
    const Node* node = value == kAbsent ? nullptr : rewriter_.made_by(value, Function::add);
    for (size_t side = 0; node != nullptr && side < 2; ++side) {
      if (rewriter_.scalar(node->inputs[side]) == constant) return node->inputs[1 - side];
    }
    return kAbsent;
  }

  // sqrt(2 / pi) * (x + 0.044715 * x^3)
  bool is_gelu_cubic(const Product& scaled, ValueId x) const {
    if (scaled.factors.size() != 1 || !is_near(scaled.coefficient, std::sqrt(2 / std::numbers::pi))) return false;
    const Node* sum = rewriter_.made_by(scaled.factors[0], Function::add);
    for (size_t side = 0; sum != nullptr && side < 2; ++side) {
      if (sum->inputs[side] == x && product(sum->inputs[1 - side]).is(0.044715, {x, x, x})) return true;
    }
    return false;
  }

  Rewriter& rewriter_;
};

}  // namespace

std::optional<Node> gated_activation(Rewriter& rewriter, const Node& node) {
  if (!is_function(node, Function::multiply) && !is_function(node, Function::divide)) return std::nullopt;
  const Matcher matcher(rewriter);
  const Product product = matcher.product(node.outputs[0]);
  for (size_t side = 0; product.factors.size() == 2 && side < 2; ++side) {
    const ValueId x = product.factors[side];
    if (rewriter.graph().type(x) != rewriter.graph().type(node.outputs[0])) continue;
    if (const auto function = matcher.activation(product.coefficient, x, product.factors[1 - side])) {
      return replacing(node, Elementwise{*function}, {x});
    }
  }
  return std::nullopt;
}

}  // namespace nybble::rules
