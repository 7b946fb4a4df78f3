#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace nybble::text::jinja {

// The place in a template's tokens, and the grammar of what lies inside a tag.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& advance();
  // `word` is a name or a symbol.
  bool is_at(std::string_view word, size_t ahead = 0) const;
  bool take(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();
  [[noreturn]] void refuse_token(std::string_view expected) const;

  size_t position() const { return next_; }
  bool has_name_since(size_t position, std::string_view name) const;

  Expression expression();
  // One expression, or several with commas between.
  Expression tuple(bool with_conditional = true);
  // What is assigned to: a variable, a namespace's attribute, or a tuple of those.
  Expression target();
  // A filter and any that follow it.
  Expression filters(Expression subject);

  // Counts one level of the parser's recursion.
  class Descent {
   public:
    explicit Descent(ExpressionParser& parser);
    Descent(const Descent&) = delete;
    Descent& operator=(const Descent&) = delete;
    ~Descent() { --depth_; }

   private:
    int& depth_;
  };

 private:
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression binary(int level);
  Expression unary();
  Expression filtered(Expression subject);
  Expression postfixed(Expression owner);
  Expression subscript(Expression owner);
  Expression test(Expression subject);
  Expression primary();
  Expression literal();
  Expression collection(Form form, std::string_view closing);
  void add_arguments(Expression& call);

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace nybble::text::jinja
