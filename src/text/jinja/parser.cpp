// The grammar of statements.
#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "text/jinja/expression_parser.h"

namespace nybble::text::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::vector<Token> tokens) : in_(std::move(tokens)) {}

  // Reads up to the tag that starts with one of `ends`, and stops at that word; with none, to the template's end.
  Block statements(const Token& opening, std::initializer_list<std::string_view> ends) {
    const ExpressionParser::Descent descent(in_);
    Block block;
    while (true) {
      const Token& token = in_.advance();
      if (token.type == Token::Type::end) {
        if (ends.size() == 0) return block;
        fail("line {}: '{}' has no '{}'.", opening.line, opening.text, *(ends.end() - 1));
      }
      if (std::any_of(ends.begin(), ends.end(), [&](std::string_view end) { return in_.is_at(end); }) &&
          token.type == Token::Type::statement_begin)
        return block;
      Statement& statement = block.statements.emplace_back(Statement{.action = Action::output, .line = token.line});
      if (token.type == Token::Type::data) {
        statement.expressions.push_back({.line = token.line, .value = Value::string(token.text)});
        continue;
      }
      if (token.type == Token::Type::output_begin) {
        statement.expressions.push_back(in_.tuple());
      } else {
        read_statement(statement);
      }
      end_tag();
    }
  }

 private:
  void end_tag() {
    if (in_.peek().type != Token::Type::tag_end) in_.refuse_token("the end of the tag");
    in_.advance();
  }

  Block body(const Token& opening, std::initializer_list<std::string_view> ends) {
    in_.take(":");
    end_tag();
    return statements(opening, ends);
  }

  Block closed_body(const Token& opening) {
    Block block = body(opening, {"end" + opening.text});
    in_.advance();
    return block;
  }

  void read_statement(Statement& statement) {
    if (in_.peek().type != Token::Type::name) in_.refuse_token("the name of a statement");
    const Token& keyword = in_.advance();
    const std::string& word = keyword.text;
    if (word == "if") return read_if(statement, keyword);
    if (word == "for") return read_for(statement, keyword);
    if (word == "set") return read_set(statement, keyword);
    if (word == "macro" || word == "call") return read_macro(statement, keyword);
    // `generation` marks the assistant's part for training; all that it does to the text is to open a scope.
    if (word == "with" || word == "generation") return read_with(statement, keyword);
    if (word == "filter") {
      statement.action = Action::filter_block;
      statement.expressions.push_back(in_.filters({.form = Form::captured}));
      statement.body = closed_body(keyword);
    } else if (word == "break" || word == "continue") {
      if (!is_in_loop_) fail("line {}: '{}' is outside a loop.", keyword.line, word);
      statement.action = word == "break" ? Action::leave_loop : Action::next_iteration;
    } else if (word.starts_with("end") || word == "else" || word == "elif") {
      fail("line {}: '{}' does not belong to the statement that is open.", keyword.line, word);
    } else {
      fail("line {}: the statement '{}' is not supported.", keyword.line, word);
    }
  }

  void read_if(Statement& statement, const Token& keyword) {
    statement.action = Action::choose;
    std::vector<Statement>& branches = statement.body.statements;
    do {
      branches.push_back({.action = Action::branch, .line = in_.peek().line});
      branches.back().expressions.push_back(in_.tuple(/*with_conditional=*/false));
      branches.back().body = body(keyword, {"elif", "else", "endif"});
    } while (in_.take("elif"));
    if (in_.take("else")) {
      branches.push_back({.action = Action::branch, .line = in_.peek().line});
      branches.back().expressions.push_back({.value = Value::boolean(true)});
      branches.back().body = body(keyword, {"endif"});
    }
    in_.advance();
  }

  void read_for(Statement& statement, const Token& keyword) {
    statement.action = Action::loop;
    statement.expressions.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.tuple(/*with_conditional=*/false));
    if (in_.take("if")) statement.expressions.push_back(in_.expression());
    statement.is_recursive = in_.take("recursive");
    const bool was_in_loop = std::exchange(is_in_loop_, true);
    statement.body = body(keyword, {"else", "endfor"});
    is_in_loop_ = was_in_loop;
    if (in_.take("else")) statement.otherwise = body(keyword, {"endfor"});
    in_.advance();
  }

  void read_set(Statement& statement, const Token& keyword) {
    statement.expressions.push_back(in_.target());
    if (in_.take("=")) {
      statement.action = Action::assign;
      return statement.expressions.push_back(in_.tuple());
    }
    statement.action = Action::assign_block;
    const Expression captured{.form = Form::captured};
    statement.expressions.push_back(in_.take("|") ? in_.filters(captured) : captured);
    statement.body = closed_body(keyword);
  }

  void read_with(Statement& statement, const Token& keyword) {
    statement.action = Action::with;
    while (in_.peek().type != Token::Type::tag_end) {
      if (!statement.expressions.empty()) in_.expect(",");
      statement.expressions.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    statement.body = closed_body(keyword);
  }

  void read_parameters(Statement& statement) {
    in_.expect("(");
    while (!in_.take(")")) {
      Expression parameter{.form = Form::named, .line = in_.peek().line, .value = in_.expect_name()};
      if (in_.take("=")) parameter.operands.push_back(in_.expression());
      statement.expressions.push_back(std::move(parameter));
      if (!in_.is_at(")")) in_.expect(",");
    }
  }

  // A call block is a macro without a name, which the call receives as `caller`.
  void read_macro(Statement& statement, const Token& keyword) {
    if (keyword.text == "macro") {
      statement.action = Action::macro;
      statement.expressions.push_back({.form = Form::variable, .line = keyword.line, .value = in_.expect_name()});
      read_parameters(statement);
    } else {
      statement.action = Action::call_block;
      if (in_.is_at("(")) read_parameters(statement);
      statement.expressions.insert(statement.expressions.begin(), in_.expression());
      if (statement.expressions.front().form != Form::call) fail("line {}: 'call' needs a call.", keyword.line);
    }
    const size_t start = in_.position();
    const bool was_in_loop = std::exchange(is_in_loop_, false);
    statement.body = closed_body(keyword);
    is_in_loop_ = was_in_loop;
    const auto uses = [&](std::string_view name) {
      const auto is_parameter = [&](const Expression& parameter) { return parameter.value.view() == name; };
      return in_.has_name_since(start, name) &&
             std::none_of(statement.expressions.begin() + 1, statement.expressions.end(), is_parameter);
    };
    statement.takes_caller = uses("caller");
    statement.takes_varargs = uses("varargs");
    statement.takes_kwargs = uses("kwargs");
  }

  ExpressionParser in_;
  bool is_in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  constexpr size_t kLargest = size_t{1} << 20;
  if (source.size() > kLargest)
    fail("the template has {} bytes, but at most {} are supported.", source.size(), kLargest);
  Block root = StatementParser(tokenize(source)).statements({}, {});
  find_hidden_names(root);
  return root;
}

}  // namespace nybble::text::jinja
