// What may follow `is`.
#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace nybble::text::jinja {
namespace {

template <Kind... Kinds>
Value test_kind(const Value& self, const Given& /*given*/) {
  return Value::boolean((self.is(Kinds) || ...));
}

template <Operator Op>
Value test_operator(const Value& self, const Given& given) {
  return operate(Op, self, given[0]);
}

template <bool Wanted>
Value test_boolean(const Value& self, const Given& /*given*/) {
  return Value::boolean(self.is_same(Value::boolean(Wanted)));
}

Value leaves_remainder(const Value& value, const Value& divisor, int64_t remainder) {
  return operate(Operator::equal, operate(Operator::modulo, value, divisor), Value::integer(remainder));
}

Value ask_string(const Value& value, std::string_view method) {
  return find_method(to_string(value), method).value().as_object().call({});
}

Value test_callable(const Value& self, const Given& /*given*/) {
  return Value::boolean(self.is(Kind::undefined) || (self.is(Kind::object) && self.as_object().is_callable()));
}

// Jinja asks only for a length and for subscripts, so dicts and undefined values are sequences too.
Value test_sequence(const Value& self, const Given& /*given*/) {
  return Value::boolean(self.is_indexed() || self.is_string() || self.is(Kind::dict) || self.is(Kind::undefined));
}

constexpr Builtin kTests[] = {
    {"defined", "", [](const Value& self, const Given&) { return Value::boolean(!self.is(Kind::undefined)); }},
    {"undefined", "", test_kind<Kind::undefined>},
    {"none", "", test_kind<Kind::none>},
    {"string", "", test_kind<Kind::string, Kind::markup>},
    {"mapping", "", test_kind<Kind::dict>},
    {"boolean", "", test_kind<Kind::boolean>},
    {"integer", "", test_kind<Kind::integer, Kind::long_integer>},
    {"float", "", test_kind<Kind::real>},
    {"number", "", test_kind<Kind::boolean, Kind::integer, Kind::long_integer, Kind::real>},
    {"escaped", "", test_kind<Kind::markup>},
    {"true", "", test_boolean<true>},
    {"false", "", test_boolean<false>},
    {"iterable", "", [](const Value& self, const Given&) { return Value::boolean(is_iterable(self)); }},
    {"sequence", "", test_sequence},
    {"callable", "", test_callable},
    {"sameas", "other", [](const Value& self, const Given& given) { return Value::boolean(self.is_same(given[0])); }},
    {"odd", "", [](const Value& self, const Given&) { return leaves_remainder(self, Value::integer(2), 1); }},
    {"even", "", [](const Value& self, const Given&) { return leaves_remainder(self, Value::integer(2), 0); }},
    {"divisibleby", "num", [](const Value& self, const Given& given) { return leaves_remainder(self, given[0], 0); }},
    {"lower", "", [](const Value& self, const Given&) { return ask_string(self, "islower"); }},
    {"upper", "", [](const Value& self, const Given&) { return ask_string(self, "isupper"); }},
    {"in", "seq", test_operator<Operator::in>},
    {"==", "b", test_operator<Operator::equal>},
    {"eq", "b", test_operator<Operator::equal>},
    {"equalto", "b", test_operator<Operator::equal>},
    {"!=", "b", test_operator<Operator::not_equal>},
    {"ne", "b", test_operator<Operator::not_equal>},
    {"<", "b", test_operator<Operator::less>},
    {"lt", "b", test_operator<Operator::less>},
    {"lessthan", "b", test_operator<Operator::less>},
    {"<=", "b", test_operator<Operator::less_equal>},
    {"le", "b", test_operator<Operator::less_equal>},
    {">", "b", test_operator<Operator::greater>},
    {"gt", "b", test_operator<Operator::greater>},
    {"greaterthan", "b", test_operator<Operator::greater>},
    {">=", "b", test_operator<Operator::greater_equal>},
    {"ge", "b", test_operator<Operator::greater_equal>},
};

}  // namespace

const Builtin& test_named(std::string_view name) {
  const Builtin* test = find_builtin(kTests, name);
  if (test == nullptr) fail("the test '{}' is not supported.", printable(name));
  return *test;
}

}  // namespace nybble::text::jinja
