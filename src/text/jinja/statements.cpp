#include <algorithm>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/loop.h"
#include "text/jinja/printing.h"

namespace nybble::text::jinja {

std::optional<Value> Namespace::attribute(const Value& /*self*/, const Value& name) {
  const Value* value = attributes_.find(name);
  return value == nullptr ? std::nullopt : std::optional(*value);
}

void Namespace::set(const Value& name, Value value) {
  if (name.is_string() && name.view().starts_with('_'))
    fail("a namespace cannot have the attribute '{}', which starts with an underscore.", printable(name.view()));
  attributes_.set(name, std::move(value));
}

MarkedText Interpreter::render(const Block& root, const Dict& inputs, const Limits& limits) {
  const Budget budget(limits);
  Interpreter interpreter;
  try {
    const ScopePointer given = open_scope({}, nullptr);
    given->variables.set(Value::string("namespace"),
                         make_function([&](const Arguments& all) { return interpreter.make_namespace(all); }));
    for (const auto& [name, value] : inputs.entries()) given->variables.set(name, value);
    Text out;
    interpreter.run(root, open_scope(root, given), out);
    return std::move(out).release();
  } catch (const Error& error) {
    fail("line {}: {}", interpreter.line_, error.what());
  }
}

Interpreter::ScopePointer Interpreter::open_scope(const Block& block, ScopePointer outer) {
  spend(4);
  auto scope = std::make_shared<Scope>();
  scope->outer = std::move(outer);
  for (const Value& name : block.hidden) scope->variables.set(name, Value::undefined(name));
  return scope;
}

Value Interpreter::make_namespace(const Arguments& arguments) {
  Namespace& made = *namespaces_.emplace_back(std::make_unique<Namespace>());
  const Dict attributes = dict_from(arguments);
  for (const auto& [name, value] : attributes.entries()) made.set(name, value);
  return Value::object(std::shared_ptr<Object>(std::shared_ptr<void>(), &made));  // Points without owning.
}

Interpreter::Flow Interpreter::run(const Block& block, const ScopePointer& scope, Text& out) {
  const Nesting nesting;
  for (const Statement& statement : block.statements) {
    const Flow flow = run(statement, scope, out);
    if (flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::run(const Statement& statement, const ScopePointer& scope, Text& out) {
  const std::vector<Expression>& expressions = statement.expressions;
  line_ = statement.line;
  switch (statement.action) {
    case Action::output: print(out, evaluate(expressions[0], *scope)); break;
    case Action::choose:
      for (const Statement& branch : statement.body.statements) {
        if (evaluate(branch.expressions[0], *scope).is_true()) return run(branch.body, scope, out);
      }
      break;
    case Action::branch: break;  // Only inside `choose`.
    case Action::loop: return run_loop(statement, evaluate(expressions[1], *scope), 0, scope, out);
    case Action::assign: assign(expressions[0], evaluate(expressions[1], *scope), *scope); break;
    case Action::assign_block:
    case Action::filter_block: return run_captured(statement, scope, out);
    case Action::with: return run_with(statement, scope, out);
    case Action::macro: assign(expressions[0], make_macro(statement, scope), *scope); break;
    case Action::call_block: run_call_block(statement, scope, out); break;
    case Action::leave_loop: return Flow::leave_loop;
    case Action::next_iteration: return Flow::next_iteration;
  }
  return Flow::onward;
}

Interpreter::Flow Interpreter::run_loop(const Statement& statement, const Value& items, int level,
                                        const ScopePointer& scope, Text& out) {
  const Nesting nesting;
  const Expression& target = statement.expressions[0];
  Loop::Hooks hooks;
  if (statement.expressions.size() > 2) {
    hooks.accepts = [&](const Value& item) {
      const ScopePointer inner = open_scope({}, scope);
      assign(target, item, *inner);
      return evaluate(statement.expressions[2], *inner).is_true();
    };
  }
  if (statement.is_recursive) {
    hooks.recurse = [&](const Value& deeper) {
      Text text;
      run_loop(statement, deeper, level + 1, scope, text);
      return Value::string(std::move(text));
    };
  }
  line_ = statement.line;
  const Value source = iterate(items);
  const auto loop = std::make_shared<Loop>(source, level, std::move(hooks));
  const auto finish = [](Loop* ended) { ended->finish(); };
  const std::unique_ptr<Loop, decltype(finish)> finisher(loop.get());
  const Value variable = Value::object(loop, source.depth());

  bool has_completed_pass = false;  // Jinja runs `else` unless some pass reaches the end of the body.
  while (const std::optional<Value> item = loop->next()) {
    const ScopePointer inner = open_scope(statement.body, scope);
    inner->variables.set(loop_name_, variable);
    assign(target, *item, *inner);
    const Flow flow = run(statement.body, inner, out);
    if (flow == Flow::leave_loop) break;
    has_completed_pass |= flow == Flow::onward;
  }
  return has_completed_pass ? Flow::onward : run(statement.otherwise, open_scope(statement.otherwise, scope), out);
}

Interpreter::Flow Interpreter::run_captured(const Statement& statement, const ScopePointer& scope, Text& out) {
  const ScopePointer inner = open_scope(statement.body, scope);
  Text text;
  const Flow flow = run(statement.body, inner, text);
  if (flow != Flow::onward) return flow;
  captured_ = Value::string(std::move(text));
  const Value result = evaluate(statement.expressions.back(), *inner);
  if (statement.action == Action::assign_block) {
    assign(statement.expressions[0], result, *scope);
  } else {
    out.append(result.as_text());
  }
  return flow;
}

Interpreter::Flow Interpreter::run_with(const Statement& statement, const ScopePointer& scope, Text& out) {
  const ScopePointer inner = open_scope(statement.body, scope);
  for (size_t i = 0; i < statement.expressions.size(); i += 2)
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], *scope), *inner);
  return run(statement.body, inner, out);
}

void Interpreter::run_call_block(const Statement& statement, const ScopePointer& scope, Text& out) {
  Arguments arguments;
  arguments.named.set(Value::string("caller"), make_macro(statement, scope));
  out.append(evaluate_call(statement.expressions[0], *scope, std::move(arguments)).as_text());
}

void Interpreter::assign(const Expression& target, const Value& value, Scope& scope) {
  line_ = target.line;
  if (target.form == Form::variable) return scope.variables.set(target.value, value);
  if (target.form == Form::attribute) {
    const Value owner = evaluate(target.operands[0], scope);
    auto* const names = owner.is(Kind::object) ? dynamic_cast<Namespace*>(&owner.as_object()) : nullptr;
    if (names == nullptr) owner.refuse("a namespace to assign to");
    return names->set(target.value, value);
  }
  const Values parts = values_in(value);
  if (parts.size() != target.operands.size())
    fail("{} values cannot be unpacked into {} variables.", parts.size(), target.operands.size());
  for (size_t i = 0; i < parts.size(); ++i) assign(target.operands[i], parts[i], scope);
}

Value Interpreter::make_macro(const Statement& definition, const ScopePointer& scope) {
  return make_function([this, &definition, home = std::weak_ptr(scope)](const Arguments& arguments) {
    if (home.expired()) fail("calling a macro after the block that defines it has ended is not supported.");
    const Nesting nesting;
    const ScopePointer inner = open_scope(definition.body, home.lock());
    bind_parameters(definition, arguments, *inner);
    const int line = line_;
    Text text;
    run(definition.body, inner, text);
    line_ = line;
    return Value::string(std::move(text));
  });
}

void Interpreter::bind_parameters(const Statement& definition, const Arguments& arguments, Scope& scope) {
  const std::span<const Expression> parameters = std::span(definition.expressions).subspan(1);
  const std::string_view macro = definition.action == Action::macro ? definition.expressions[0].value.view() : "caller";
  const Values& positional = arguments.positional;
  const size_t filled = std::min(positional.size(), parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i)
    scope.variables.set(parameters[i].value, i < filled ? positional[i] : Value::undefined(parameters[i].value));

  if (definition.takes_varargs) {
    const Values extra(positional.begin() + static_cast<ptrdiff_t>(filled), positional.end());
    scope.variables.set(Value::string("varargs"), Value::sequence(extra, Kind::tuple));
  } else if (filled < positional.size()) {
    fail("the macro '{}' is given too many arguments.", macro);
  }

  if (definition.takes_caller) scope.variables.set(Value::string("caller"), Value::undefined(Value::string("caller")));
  const std::span<const Expression> open = parameters.subspan(filled);
  Dict extra;
  for (const Dict::Entry& given : arguments.named.entries()) {
    const auto is_given = [&](const Expression& parameter) { return equal(parameter.value, given.key); };
    if (std::any_of(open.begin(), open.end(), is_given) || (definition.takes_caller && given.key.view() == "caller")) {
      scope.variables.set(given.key, given.value);
    } else if (definition.takes_kwargs) {
      extra.set(given.key, given.value);
    } else {
      fail("the macro '{}' does not expect the argument '{}'.", macro, printable(given.key.view()));
    }
  }
  if (definition.takes_kwargs) scope.variables.set(Value::string("kwargs"), Value::dict(std::move(extra)));

  for (const Expression& parameter : open) {
    if (!parameter.operands.empty() && arguments.named.find(parameter.value) == nullptr)
      scope.variables.set(parameter.value, evaluate(parameter, scope));
  }
}

}  // namespace nybble::text::jinja
