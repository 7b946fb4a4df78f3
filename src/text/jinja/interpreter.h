#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "text/jinja/syntax.h"

namespace nybble::text::jinja {

// The only container that a template can change.
class Namespace : public Object {
 public:
  std::string_view type_name() const override { return "namespace"; }
  std::optional<Value> attribute(const Value& self, const Value& name) override;
  void set(const Value& name, Value value);

 private:
  Dict attributes_;
};

// The variables of the template, of one pass through a loop, or of one call of a macro.
struct Scope {
  std::shared_ptr<Scope> outer;
  Dict variables;
};

// Runs a template once. No value owns a scope or a namespace, so values form no cycles, and none outlives the run.
class Interpreter {
 public:
  // Errors give the line.
  static MarkedText render(const Block& root, const Dict& inputs, const Limits& limits);

 private:
  using ScopePointer = std::shared_ptr<Scope>;
  enum class Flow : uint8_t { onward, next_iteration, leave_loop };

  static ScopePointer open_scope(const Block& block, ScopePointer outer);

  // In statements.cpp.
  Flow run(const Block& block, const ScopePointer& scope, Text& out);
  Flow run(const Statement& statement, const ScopePointer& scope, Text& out);
  Flow run_loop(const Statement& statement, const Value& items, int level, const ScopePointer& scope, Text& out);
  Flow run_captured(const Statement& statement, const ScopePointer& scope, Text& out);
  Flow run_with(const Statement& statement, const ScopePointer& scope, Text& out);
  void run_call_block(const Statement& statement, const ScopePointer& scope, Text& out);
  void assign(const Expression& target, const Value& value, Scope& scope);
  Value make_macro(const Statement& definition, const ScopePointer& scope);
  void bind_parameters(const Statement& definition, const Arguments& arguments, Scope& scope);
  Value make_namespace(const Arguments& arguments);

  // In expressions.cpp.
  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_operation(const Expression& expression, const Scope& scope);
  Value evaluate_collection(const Expression& expression, const Scope& scope);
  Value evaluate_chain(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope, Arguments arguments);

  int line_ = 1;    // Of what is being done, for errors.
  Value captured_;  // The text of the block whose filters are being evaluated.
  const Value loop_name_ = Value::string("loop");
  std::vector<std::unique_ptr<Namespace>> namespaces_;
};

}  // namespace nybble::text::jinja
