#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"

namespace nybble::text::jinja {
namespace {

Value look_up(const Value& name, const Scope& innermost) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer.get()) {
    if (const Value* value = scope->variables.find(name)) return *value;
  }
  return find_global(name.view()).value_or(Value::undefined(name));
}

void add_named(Arguments& arguments, const Value& name, const Value& value) {
  const std::string_view spelling = name.view();
  if (arguments.named.find(name) != nullptr) fail("the argument '{}' is given twice.", printable(spelling));
  arguments.named.set(name, value);
}

void add_argument(Arguments& arguments, const Expression& argument, const Value& value) {
  if (argument.form == Form::named) {
    add_named(arguments, argument.value, value);
  } else if (argument.form == Form::spread_dict) {
    for (const auto& [name, member] : value.as_dict().entries()) add_named(arguments, name, member);
  } else if (argument.form == Form::spread) {
    for (Value& item : values_in(value)) arguments.positional.push_back(std::move(item));
  } else {
    arguments.positional.push_back(value);
  }
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  const Nesting nesting;
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.form) {
    case Form::constant: return expression.value;
    case Form::variable: return look_up(expression.value, scope);
    case Form::captured: return std::exchange(captured_, {});
    case Form::list:
    case Form::tuple:
    case Form::dict:
    case Form::slice: return evaluate_collection(expression, scope);
    case Form::call:
    case Form::filter:
    case Form::test: return evaluate_call(expression, scope, {});
    case Form::chain: return evaluate_chain(expression, scope);
    case Form::named:
    case Form::spread:
    case Form::spread_dict:
    case Form::link: return evaluate(operands[0], scope);
    case Form::conditional:
      if (evaluate(operands[0], scope).is_true()) return evaluate(operands[1], scope);
      return operands.size() > 2 ? evaluate(operands[2], scope) : Value::undefined();
    default: return evaluate_operation(expression, scope);
  }
}

Value Interpreter::evaluate_operation(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  if (expression.form == Form::conjunction || expression.form == Form::disjunction) {
    const bool is_decided = left.is_true() == (expression.form == Form::disjunction);
    return is_decided ? left : evaluate(expression.operands[1], scope);
  }
  const Value right = expression.operands.size() > 1 ? evaluate(expression.operands[1], scope) : Value();
  line_ = expression.line;
  switch (expression.form) {
    case Form::attribute: return get_attribute(left, expression.value);
    case Form::item: return get_item(left, right);
    case Form::minus: return negate(left);
    case Form::plus: return negate(negate(left));
    case Form::negation: return Value::boolean(!left.is_true());
    default: return operate(expression.op, left, right);
  }
}

Value Interpreter::evaluate_collection(const Expression& expression, const Scope& scope) {
  Values values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  line_ = expression.line;
  if (expression.form == Form::slice) return get_slice(values[0], values[1], values[2], values[3]);
  if (expression.form != Form::dict)
    return Value::sequence(std::move(values), expression.form == Form::list ? Kind::list : Kind::tuple);
  Dict dict;
  for (size_t i = 0; i < values.size(); i += 2) dict.set(values[i], values[i + 1]);
  return Value::dict(std::move(dict));
}

Value Interpreter::evaluate_chain(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (const Expression& link : std::span(expression.operands).subspan(1)) {
    Value right = evaluate(link, scope);
    line_ = link.line;
    if (!operate(link.op, left, right).is_true()) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

Value Interpreter::evaluate_call(const Expression& expression, const Scope& scope, Arguments arguments) {
  const Expression& first = expression.operands[0];
  const Value subject = evaluate(first, scope);
  Lease lease;
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    const Value value = evaluate(argument, scope);
    line_ = expression.line;
    add_argument(arguments, argument, value);
    lease.resize(arguments.positional.capacity() * sizeof(Value));
  }
  line_ = expression.line;
  if (expression.form == Form::filter) return run_builtin(filter_named(expression.value.view()), subject, arguments);
  if (expression.form == Form::test) return run_builtin(test_named(expression.value.view()), subject, arguments);
  if (subject.is(Kind::undefined) && (first.form == Form::attribute || first.form == Form::variable)) {
    fail("the {} '{}' is undefined or not supported.", first.form == Form::attribute ? "method" : "function",
         first.value.view());
  }
  return subject.as_object().call(arguments);
}

}  // namespace nybble::text::jinja
