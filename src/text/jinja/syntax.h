// A parsed template.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace nybble::text::jinja {

// A comment lists the operands, with a name in quotes where the expression has one.
enum class Form : uint8_t {
  constant,
  variable,     // "name"
  captured,     // The text of a block, at the start of its chain of filters.
  list,         // items...
  tuple,        // items...
  dict,         // key, value, ...
  attribute,    // "name", owner
  item,         // owner, key
  slice,        // owner, start, stop, step
  call,         // function, arguments...
  filter,       // "name", subject, arguments...
  test,         // "name", subject, arguments...
  named,        // "name", value: an argument, or a macro's parameter, whose default is optional.
  spread,       // list: *arguments
  spread_dict,  // dict: **arguments
  minus,        // value
  plus,         // value
  negation,     // value
  conjunction,  // left, right
  disjunction,  // left, right
  conditional,  // condition, value, and optionally the other value
  binary,       // left, right
  chain,        // value, links...: a < b <= c
  link,         // right
};

struct Expression {
  Form form = Form::constant;
  Operator op = Operator::add;  // Of a binary expression or a link.
  int line = 0;
  int height = 1;  // Bounded, since walking and destroying a tree recurse.
  Value value;     // The constant, or the name.
  std::vector<Expression> operands;
};

// A comment lists the expressions.
enum class Action : uint8_t {
  output,        // value
  choose,        // The body holds only branches.
  branch,        // condition
  loop,          // target, items, and optionally a condition
  assign,        // target, value
  assign_block,  // target, filters
  filter_block,  // filters
  with,          // target, value, ...
  macro,         // variable, parameters...
  call_block,    // call, parameters...
  leave_loop,
  next_iteration,
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  // Variables that start undefined in this block's scope, and hide the template's inputs; see `find_hidden_names`.
  std::vector<Value> hidden;
};

struct Statement {
  Action action;
  int line = 0;
  std::vector<Expression> expressions;
  Block body;
  Block otherwise;  // Of a loop.
  bool is_recursive = false;
  // A macro accepts these only if its body mentions them.
  bool takes_caller = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

// Errors give the line.
Block parse(std::string_view source);

// Jinja binds names when it compiles: a variable that a scope sets before it reads it is the scope's own from its
// first line, so that an earlier loop or macro call sees it undefined, even if the template has an input of that name.
void find_hidden_names(Block& root);

}  // namespace nybble::text::jinja
