#include <set>

#include "text/jinja/syntax.h"

namespace nybble::text::jinja {
namespace {

// The names that one scope's own statements mention. The branches of an `if` are part of the scope around them.
class Mentions {
 public:
  Mentions(Block& block, const Mentions* outer) : block_(block), outer_(outer) {}

  void read(const Expression& expression) {
    if (expression.form == Form::variable) names_.insert(expression.value.view());
    for (const Expression& operand : expression.operands) read(operand);
  }

  void analyse() {
    visit(block_, /*is_certain=*/true);
    for (Statement* statement : nested_) {
      Mentions body(statement->body, this);
      for (const Expression& expression : statement->expressions) {
        if (expression.form == Form::named) body.names_.insert(expression.value.view());
        body.read(expression);
      }
      body.analyse();
      Mentions(statement->otherwise, this).analyse();
    }
  }

 private:
  bool has(std::string_view name) const { return names_.contains(name) || (outer_ != nullptr && outer_->has(name)); }

  void write(const Expression& target, bool is_certain) {
    if (target.form == Form::variable && is_certain && !has(target.value.view())) block_.hidden.push_back(target.value);
    if (target.form != Form::tuple) return read(target);
    for (const Expression& part : target.operands) write(part, is_certain);
  }

  void visit(Block& block, bool is_certain) {
    for (Statement& statement : block.statements) {
      const std::vector<Expression>& expressions = statement.expressions;
      switch (statement.action) {
        case Action::choose: visit(statement.body, is_certain); continue;
        case Action::branch:
          read(expressions[0]);
          visit(statement.body, /*is_certain=*/false);
          continue;
        case Action::assign: read(expressions[1]); [[fallthrough]];
        case Action::assign_block:
        case Action::macro: write(expressions[0], is_certain); break;
        case Action::loop: read(expressions[1]); break;
        case Action::with:
          for (size_t i = 1; i < expressions.size(); i += 2) read(expressions[i]);
          break;
        default:
          if (!expressions.empty()) read(expressions[0]);
      }
      if (!statement.body.statements.empty() || !statement.otherwise.statements.empty()) nested_.push_back(&statement);
    }
  }

  Block& block_;
  const Mentions* outer_;
  std::set<std::string_view> names_;
  std::vector<Statement*> nested_;
};

}  // namespace

void find_hidden_names(Block& root) { Mentions(root, nullptr).analyse(); }

}  // namespace nybble::text::jinja
