// Operators on the bits of integers.
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

Values of_two(const Call& call, Function function) {
  return {call.builder().apply(function, {call.input(0), call.input(1)})};
}

Values import_bit_shift(const Call& call) {
  return of_two(call, call.choice("direction", {"LEFT", "RIGHT"}) == 0 ? Function::shift_left : Function::shift_right);
}

Values import_bitwise_not(const Call& call) {
  const Term x = call.term(0);
  return {x.apply(Elementwise{Function::bit_xor}, {x.filled(0, {}) - 1.0}).id()};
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
      {"BitwiseAnd", [](const Call& call) { return of_two(call, Function::bit_and); }},
      {"BitwiseNot", import_bitwise_not},
      {"BitwiseOr", [](const Call& call) { return of_two(call, Function::bit_or); }},
      {"BitwiseXor", [](const Call& call) { return of_two(call, Function::bit_xor); }},
  };
}

}  // namespace nybble::onnx
