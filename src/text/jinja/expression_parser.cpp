#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/printing.h"

namespace nybble::text::jinja {
namespace {

constexpr int kDeepestSyntax = 100;
constexpr int kTallestExpression = 400;

struct Spelling {
  std::string_view symbol;
  Operator op;
  int level;  // A higher one binds more tightly.
};

constexpr int kComparisonLevel = 0;
constexpr int kPowerLevel = 4;
constexpr Spelling kOperators[] = {
    {"==", Operator::equal, 0},      {"!=", Operator::not_equal, 0},    {"<", Operator::less, 0},
    {"<=", Operator::less_equal, 0}, {">", Operator::greater, 0},       {">=", Operator::greater_equal, 0},
    {"in", Operator::in, 0},         {"+", Operator::add, 1},           {"-", Operator::subtract, 1},
    {"~", Operator::concatenate, 2}, {"*", Operator::multiply, 3},      {"/", Operator::divide, 3},
    {"%", Operator::modulo, 3},      {"//", Operator::floor_divide, 3}, {"**", Operator::power, 4},
};

std::optional<Operator> take_operator(ExpressionParser& parser, int level) {
  for (const Spelling& spelling : kOperators) {
    if (spelling.level == level && parser.take(spelling.symbol)) return spelling.op;
  }
  if (level != kComparisonLevel || !parser.is_at("in", 1) || !parser.take("not")) return std::nullopt;
  parser.advance();
  return Operator::not_in;
}

void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kTallestExpression) fail("line {}: an expression is too long. Divide it.", parent.line);
  parent.operands.push_back(std::move(operand));
}

Expression around(Form form, int line, Expression operand, Value name = {}) {
  Expression parent{.form = form, .line = line, .value = std::move(name)};
  add_operand(parent, std::move(operand));
  return parent;
}

}  // namespace

ExpressionParser::Descent::Descent(ExpressionParser& parser) : depth_(parser.depth_) {
  if (++depth_ > kDeepestSyntax) fail("line {}: the template is nested too deeply.", parser.peek().line);
}

const Token& ExpressionParser::peek(size_t ahead) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

const Token& ExpressionParser::advance() {
  const Token& token = peek();
  if (token.type != Token::Type::end) ++next_;
  return token;
}

bool ExpressionParser::is_at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) && token.text == word;
}

bool ExpressionParser::take(std::string_view word) {
  if (!is_at(word)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!take(word)) refuse_token(fmt::format("'{}'", word));
}

Value ExpressionParser::expect_name() {
  if (peek().type != Token::Type::name) refuse_token("a name");
  return Value::string(advance().text);
}

void ExpressionParser::refuse_token(std::string_view expected) const {
  fail("line {}: expected {}, but found '{}'.", peek().line, expected, printable(peek().text.substr(0, 40)));
}

bool ExpressionParser::has_name_since(size_t position, std::string_view name) const {
  for (size_t at = position; at < next_; ++at) {
    if (tokens_[at].type == Token::Type::name && tokens_[at].text == name && tokens_[at - 1].text != ".") return true;
  }
  return false;
}

Expression ExpressionParser::expression() {
  const Descent descent(*this);
  Expression value = disjunction();
  while (is_at("if")) {
    Expression choice{.form = Form::conditional, .line = advance().line};
    add_operand(choice, disjunction());
    add_operand(choice, std::move(value));
    if (take("else")) add_operand(choice, expression());
    value = std::move(choice);
  }
  return value;
}

Expression ExpressionParser::tuple(bool with_conditional) {
  const int line = peek().line;
  Expression first = with_conditional ? expression() : disjunction();
  if (!is_at(",")) return first;
  Expression all = around(Form::tuple, line, std::move(first));
  while (take(",") && peek().type != Token::Type::tag_end && !is_at(")"))
    add_operand(all, with_conditional ? expression() : disjunction());
  return all;
}

Expression ExpressionParser::target() {
  const Descent descent(*this);
  Expression all{.form = Form::tuple, .line = peek().line};
  do {
    if (!all.operands.empty() && (is_at(")") || is_at("=") || is_at("in"))) break;
    if (take("(")) {
      add_operand(all, target());
      expect(")");
    } else {
      Expression variable{.form = Form::variable, .line = all.line, .value = expect_name()};
      if (take(".")) variable = around(Form::attribute, all.line, std::move(variable), expect_name());
      add_operand(all, std::move(variable));
    }
    if (all.operands.size() == 1 && !is_at(",")) return std::move(all.operands.front());
  } while (take(","));
  return all;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (is_at("or")) {
    left = around(Form::disjunction, advance().line, std::move(left));
    add_operand(left, conjunction());
  }
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (is_at("and")) {
    left = around(Form::conjunction, advance().line, std::move(left));
    add_operand(left, negation());
  }
  return left;
}

Expression ExpressionParser::negation() {
  if (!is_at("not")) return comparison();
  const Descent descent(*this);
  const int line = advance().line;
  return around(Form::negation, line, negation());
}

Expression ExpressionParser::comparison() {
  const int line = peek().line;
  Expression first = binary(kComparisonLevel + 1);
  std::optional<Operator> op = take_operator(*this, kComparisonLevel);
  if (!op) return first;
  Expression chain = around(Form::chain, line, std::move(first));
  for (; op; op = take_operator(*this, kComparisonLevel)) {
    Expression link = around(Form::link, line, binary(kComparisonLevel + 1));
    link.op = *op;
    add_operand(chain, std::move(link));
  }
  return chain;
}

Expression ExpressionParser::binary(int level) {
  if (level > kPowerLevel) return filtered(unary());
  Expression left = binary(level + 1);
  while (const std::optional<Operator> op = take_operator(*this, level)) {
    left = around(Form::binary, peek().line, std::move(left));
    left.op = *op;
    add_operand(left, binary(level + 1));
  }
  return left;
}

Expression ExpressionParser::unary() {
  if (!is_at("-") && !is_at("+")) return postfixed(primary());
  const Descent descent(*this);
  const Token& sign = advance();
  return around(sign.text == "-" ? Form::minus : Form::plus, sign.line, unary());
}

Expression ExpressionParser::filtered(Expression subject) {
  while (true) {
    if (take("|")) {
      subject = filters(std::move(subject));
    } else if (take("is")) {
      subject = test(std::move(subject));
    } else if (is_at("(")) {
      subject = around(Form::call, peek().line, std::move(subject));
      add_arguments(subject);
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::filters(Expression subject) {
  do {
    const int line = peek().line;
    subject = around(Form::filter, line, std::move(subject), expect_name());
    if (is_at("(")) add_arguments(subject);
  } while (take("|"));
  return subject;
}

Expression ExpressionParser::test(Expression subject) {
  const int line = peek().line;
  const bool is_negated = take("not");
  Expression result = around(Form::test, line, std::move(subject), expect_name());
  const Token::Type type = peek().type;
  const bool ends_here = type == Token::Type::tag_end || (type == Token::Type::symbol && !is_at("[") && !is_at("{")) ||
                         is_at("else") || is_at("or") || is_at("and");
  if (is_at("(")) {
    add_arguments(result);
  } else if (!ends_here) {
    add_operand(result, postfixed(primary()));
  }
  return is_negated ? around(Form::negation, line, std::move(result)) : std::move(result);
}

Expression ExpressionParser::postfixed(Expression owner) {
  while (true) {
    const int line = peek().line;
    if (take(".")) {
      const bool is_index = peek().type == Token::Type::integer;
      owner =
          around(is_index ? Form::item : Form::attribute, line, std::move(owner), is_index ? Value() : expect_name());
      if (is_index) add_operand(owner, literal());
    } else if (take("[")) {
      owner = subscript(std::move(owner));
      expect("]");
    } else if (is_at("(")) {
      owner = around(Form::call, line, std::move(owner));
      add_arguments(owner);
    } else {
      return owner;
    }
  }
}

Expression ExpressionParser::subscript(Expression owner) {
  Expression result = around(Form::item, peek().line, std::move(owner));
  add_operand(result, is_at(":") ? Expression() : expression());
  if (!is_at(":")) return result;
  result.form = Form::slice;
  for (int bound = 0; bound < 2; ++bound)
    add_operand(result, take(":") && !is_at(":") && !is_at("]") ? expression() : Expression());
  return result;
}

void ExpressionParser::add_arguments(Expression& call) {
  expect("(");
  while (!take(")")) {
    const int line = peek().line;
    if (take("*")) {
      add_operand(call, around(Form::spread, line, expression()));
    } else if (take("**")) {
      add_operand(call, around(Form::spread_dict, line, expression()));
    } else if (is_at("=", 1)) {
      Value name = expect_name();
      advance();
      add_operand(call, around(Form::named, line, expression(), std::move(name)));
    } else {
      add_operand(call, expression());
    }
    if (!is_at(")")) expect(",");
  }
}

Expression ExpressionParser::primary() {
  if (take("[")) return collection(Form::list, "]");
  if (take("{")) return collection(Form::dict, "}");
  if (!take("(")) return literal();
  Expression inside = is_at(")") ? Expression{.form = Form::tuple, .line = peek().line} : tuple();
  expect(")");
  return inside;
}

Expression ExpressionParser::collection(Form form, std::string_view closing) {
  Expression all{.form = form, .line = peek().line};
  while (!take(closing)) {
    add_operand(all, expression());
    if (form == Form::dict) {
      expect(":");
      add_operand(all, expression());
    }
    if (!is_at(closing)) expect(",");
  }
  return all;
}

Expression ExpressionParser::literal() {
  Expression result{.line = peek().line};
  if (take("true") || take("True")) {
    result.value = Value::boolean(true);
  } else if (take("false") || take("False")) {
    result.value = Value::boolean(false);
  } else if (peek().type == Token::Type::string) {
    Text text;
    while (peek().type == Token::Type::string) text.append(advance().text);
    result.value = Value::string(std::move(text));
  } else if (peek().type == Token::Type::real) {
    result.value = Value::real(parse_real(advance().text).value());
  } else if (peek().type == Token::Type::integer) {
    const auto integer = in_context(fmt::format("line {}", result.line), [&] { return parse_integer(peek().text, 0); });
    if (!integer) refuse_token("a number");
    result.value = Value::integer(*integer);
    advance();
  } else if (!take("none") && !take("None")) {
    if (peek().type != Token::Type::name) refuse_token("an expression");
    result.form = Form::variable;
    result.value = expect_name();
  }
  return result;
}

}  // namespace nybble::text::jinja
