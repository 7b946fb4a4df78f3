// Python's operators.
#pragma once

#include <cstdint>

#include "text/jinja/value.h"

namespace nybble::text::jinja {

enum class Operator : uint8_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  concatenate,  // Jinja's ~.
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  in,
  not_in,
};

Value operate(Operator op, const Value& left, const Value& right);
Value negate(const Value& value);

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

}  // namespace nybble::text::jinja
