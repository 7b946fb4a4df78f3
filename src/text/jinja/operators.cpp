#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace nybble::text::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view verb, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("cannot {} values of type {} and {}.", verb, left.type_name(), right.type_name());
}

[[noreturn]] void refuse_overflow() { fail("arithmetic on integers past 64 bits is not supported."); }

int64_t product_of(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) refuse_overflow();
  return product;
}

int64_t power_of(int64_t base, int64_t exponent) {
  if (exponent == 0) return 1;
  const int64_t root = power_of(base, exponent / 2);
  return product_of(product_of(root, root), exponent % 2 == 0 ? 1 : base);
}

// Division rounds down, and a remainder has the divisor's sign.
int64_t integer_arithmetic(Operator op, int64_t left, int64_t right) {
  if (op == Operator::multiply) return product_of(left, right);
  if (op == Operator::power) return power_of(left, right);
  if (op == Operator::add || op == Operator::subtract) {
    int64_t result = 0;
    if (op == Operator::add ? __builtin_add_overflow(left, right, &result)
                            : __builtin_sub_overflow(left, right, &result))
      refuse_overflow();
    return result;
  }
  if (right == -1) return op == Operator::modulo ? 0 : product_of(left, -1);
  const bool rounded_up = left % right != 0 && (left < 0) != (right < 0);
  return op == Operator::modulo ? left % right + (rounded_up ? right : 0) : left / right - (rounded_up ? 1 : 0);
}

double real_arithmetic(Operator op, double left, double right) {
  if (op == Operator::add) return left + right;
  if (op == Operator::subtract) return left - right;
  if (op == Operator::multiply) return left * right;
  if (op == Operator::divide) return left / right;
  if (op == Operator::power) {
    const double power = std::pow(left, right);
    if (!std::isfinite(power) && std::isfinite(left) && std::isfinite(right)) fail("a power has no finite real value.");
    return power;
  }
  double remainder = std::fmod(left, right);
  if (remainder != 0 && (remainder < 0) != (right < 0)) remainder += right;
  if (op == Operator::modulo) return std::copysign(remainder, right);
  return std::copysign(std::round((left - remainder) / right), left / right);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const bool divides = op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
  if (divides && right.as_real() == 0) fail("division by zero.");
  const bool gives_fraction = op == Operator::divide || (op == Operator::power && right.as_real() < 0);
  if (left.is_integer() && right.is_integer() && !gives_fraction)
    return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
  return Value::real(real_arithmetic(op, left.as_real(), right.as_real()));
}

bool is_list_or_tuple(const Value& value) { return value.is(Kind::list) || value.is(Kind::tuple); }

Value add_sequences(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    const bool escapes = left.is(Kind::markup) || right.is(Kind::markup);
    Text sum = (escapes ? escape_html(left) : left).as_text();
    sum.append((escapes ? escape_html(right) : right).as_text());
    return Value::string(std::move(sum), escapes ? Kind::markup : Kind::string);
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) refuse_operands("add", left, right);
  require_room(left.items().size() + right.items().size(), sizeof(Value));
  Values items;
  items.reserve(left.items().size() + right.items().size());
  for (const Value* side : {&left, &right}) items.insert(items.end(), side->items().begin(), side->items().end());
  return Value::sequence(std::move(items), left.kind());
}

Value repeat_sequence(const Value& sequence, const Value& times) {
  if (!times.is_integer() || !(sequence.is_string() || is_list_or_tuple(sequence)))
    refuse_operands("multiply", sequence, times);
  if (sequence.is_string()) return Value::string(repeat(sequence.as_text(), times.as_integer()), sequence.kind());
  const std::span<const Value> once = sequence.items();
  const size_t count = once.empty() ? 0 : std::max<int64_t>(times.as_integer(), 0);
  require_room(count, once.size_bytes());
  Values items;
  items.reserve(count * once.size());
  for (size_t i = 0; i < count; ++i) items.insert(items.end(), once.begin(), once.end());
  return Value::sequence(std::move(items), sequence.kind());
}

std::partial_ordering compare(const Value& left, const Value& right) {
  // A tool's schema may hold such a bound. The nearest float is close enough to order it.
  if (left.is(Kind::long_integer)) return compare(Value::real(parse_real(left.digits()).value()), right);
  if (right.is(Kind::long_integer)) return 0 <=> compare(right, left);
  if (left.is_integer() && right.is_integer()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (left.is_string() && right.is_string()) {
    spend_on_copy(std::min(left.view().size(), right.view().size()));
    return left.view() <=> right.view();
  }
  if (!is_list_or_tuple(left) || left.kind() != right.kind()) refuse_operands("order", left, right);
  const std::span<const Value> first = left.items();
  const std::span<const Value> second = right.items();
  const auto [a, b] = std::mismatch(first.begin(), first.end(), second.begin(), second.end(), equal);
  return a == first.end() || b == second.end() ? first.size() <=> second.size() : compare(*a, *b);
}

bool is_in(const Value& item, const Value& container) {
  if (container.is_string()) return find_first(container.view(), item.view()) != Text::kNowhere;
  if (container.is(Kind::dict)) return container.as_dict().find(item) != nullptr;
  const Value list = iterate(container);
  return std::any_of(list.items().begin(), list.items().end(), [&](const Value& other) { return equal(item, other); });
}

bool equal_dicts(const Dict& left, const Dict& right) {
  return left.entries().size() == right.entries().size() &&
         std::all_of(left.entries().begin(), left.entries().end(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

}  // namespace

Value operate(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::equal: return Value::boolean(equal(left, right));
    case Operator::not_equal: return Value::boolean(!equal(left, right));
    case Operator::less: return Value::boolean(compare(left, right) < 0);
    case Operator::less_equal: return Value::boolean(compare(left, right) <= 0);
    case Operator::greater: return Value::boolean(compare(left, right) > 0);
    case Operator::greater_equal: return Value::boolean(compare(left, right) >= 0);
    case Operator::in: return Value::boolean(is_in(left, right));
    case Operator::not_in: return Value::boolean(!is_in(left, right));
    case Operator::concatenate: {
      Text both = to_text(left);
      print(both, right);
      return Value::string(std::move(both));
    }
    default: break;
  }
  if (left.is_number() && right.is_number()) return arithmetic(op, left, right);
  if (op == Operator::add) return add_sequences(left, right);
  if (op == Operator::multiply) return left.is_integer() ? repeat_sequence(right, left) : repeat_sequence(left, right);
  if (op == Operator::modulo && left.is_string()) return format_with_percent(left, right);
  refuse_operands("do arithmetic on", left, right);
}

Value negate(const Value& value) {
  return value.is_integer() ? Value::integer(product_of(value.as_integer(), -1)) : Value::real(-value.as_real());
}

bool equal(const Value& left, const Value& right) {
  spend(1);
  if (left.is_number() && right.is_number()) return compare(left, right) == 0;
  if (left.is_string() && right.is_string())
    return left.view().size() == right.view().size() && compare(left, right) == 0;
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.is_same(right)) return true;
  if (left.is(Kind::long_integer)) return left.digits() == right.digits();
  if (left.is(Kind::dict)) return equal_dicts(left.as_dict(), right.as_dict());
  if (!left.has_items() || left.is(Kind::generator) || left.is(Kind::dict_values)) return false;
  const std::span<const Value> first = left.items();
  const std::span<const Value> second = right.items();
  if (first.size() != second.size()) return false;
  if (left.is_indexed()) return std::equal(first.begin(), first.end(), second.begin(), equal);
  return std::all_of(first.begin(), first.end(), [&](const Value& item) { return is_in(item, right); });
}

bool less(const Value& left, const Value& right) {
  spend(1);
  return compare(left, right) < 0;
}

}  // namespace nybble::text::jinja
