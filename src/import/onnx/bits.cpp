// Operators on the bits of integers. Sums wrap, so "and" is enough to make the others.
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

Term inverted(const Term& x) { return 0.0 - x - 1.0; }

Values import_bitwise_or(const Call& call) {
  const Term a = call.term(0);
  const Term b = call.term(1);
  return {(a + b - (a & b)).id()};
}

Values import_bitwise_xor(const Call& call) {
  const Term a = call.term(0);
  const Term b = call.term(1);
  const Term shared = a & b;
  return {((a - shared) + (b - shared)).id()};
}

Values import_bit_shift(const Call& call) {
  const Term x = call.term(0);
  const Term factor = power(2.0, call.term(1));
  if (call.choice("direction", {"LEFT", "RIGHT"}) == 0) return {(x * factor).id()};
  // The factor wraps to 0, or to the sign bit, once nothing is left of x.
  const auto shifted = [&](const Term& bits) { return where(factor <= 0.0, 0.0, bits / max(factor, 1.0)); };
  return {where(x < 0.0, inverted(shifted(inverted(x))), shifted(x)).id()};
}

Values import_bit_cast(const Call& call) {
  const Term x(call.builder(), call.input_as_stored(0));
  const DType to = dtype_from_code(call.integer("to"));
  // A boolean's byte must be 0 or 1.
  return {x.apply(Reinterpret{to == DType::boolean ? DType::uint8 : to}).cast(to).id()};
}

}  // namespace

Operators bit_operators() {
  return {
      {"BitCast", import_bit_cast},
      {"BitShift", import_bit_shift},
      {"BitwiseAnd", [](const Call& call) { return Values{(call.term(0) & call.term(1)).id()}; }},
      {"BitwiseNot", [](const Call& call) { return Values{inverted(call.term(0)).id()}; }},
      {"BitwiseOr", import_bitwise_or},
      {"BitwiseXor", import_bitwise_xor},
  };
}

}  // namespace nybble::onnx
