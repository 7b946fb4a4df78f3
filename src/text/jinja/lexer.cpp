#include "text/jinja/lexer.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"
#include "text/utf8.h"

namespace nybble::text::jinja {
namespace {

constexpr std::string_view kLongSymbols[] = {"//", "**", "==", "!=", "<=", ">="};
constexpr std::string_view kShortSymbols = "+-*/%~<>=.:|,()[]{}";
constexpr std::string_view kDigits = "0123456789";

// Jinja reads every kind of line ending as \n, and drops the last one.
std::string with_plain_newlines(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  for (Character last{}; is_space((last = character_before(text, text.size())).code);)
    text = text.substr(0, last.begin);
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    if (const size_t valid = valid_utf8_size(source_); valid < source_.size()) {
      at_ = valid;
      refuse("the template is not valid UTF-8. Save it again as UTF-8");
    }
    while (at_ < source_.size()) {
      const size_t tag = next_tag();
      read_data(tag);
      if (tag < source_.size()) read_tag();
    }
    add(Token::Type::end, "");
    return std::move(tokens_);
  }

 private:
  char peek(size_t ahead = 0) const { return at_ + ahead < source_.size() ? source_[at_ + ahead] : '\0'; }
  bool is_at_one_of(std::string_view choices, size_t ahead = 0) const {
    return choices.find(peek(ahead)) != std::string_view::npos;
  }

  bool take(std::string_view text) {
    if (!source_.substr(at_).starts_with(text)) return false;
    at_ += text.size();
    return true;
  }

  void skip_while(bool (*matches)(char32_t)) {
    for (Character next{}; matches((next = character_at(source_, at_)).code);) at_ = next.end;
  }

  int line() {
    for (; counted_ < at_; ++counted_) line_ += source_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  void add(Token::Type type, std::string_view text) { tokens_.push_back({type, line(), std::string(text)}); }
  [[noreturn]] void refuse(std::string_view reason) { fail("line {}: {}.", line(), reason); }

  size_t next_tag() const {
    for (size_t at = at_; (at = source_.find('{', at)) < source_.size() - 1; ++at) {
      if (source_[at + 1] == '{' || source_[at + 1] == '%' || source_[at + 1] == '#') return at;
    }
    return source_.size();
  }

  // Reads up to the tag at `end`, which decides how much white space is dropped before it.
  void read_data(size_t end) {
    std::string_view data = source_.substr(at_, end - at_);
    const char control = peek(data.size() + 2);
    if (control == '-') {
      data = without_trailing_space(data);
    } else if (control != '+' && end < source_.size() && source_[end + 1] != '{') {
      const size_t line_start = data.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && without_trailing_space(data.substr(line_start)).empty()) data = data.substr(0, line_start);
    }
    if (!data.empty()) add(Token::Type::data, data);
    at_ = end;
  }

  // `closing` is "}}", "%}" or "#}". The last two also take the newline after them, unless a + comes first.
  bool take_closing(std::string_view closing) {
    const bool is_block = closing != "}}";
    const bool has_control = peek() == '-' || (peek() == '+' && is_block);
    if (!source_.substr(at_ + (has_control ? 1 : 0)).starts_with(closing)) return false;
    const bool strips = peek() == '-';
    at_ += closing.size() + (has_control ? 1 : 0);
    if (strips) skip_while(is_space);
    if (!has_control && is_block) take("\n");
    return true;
  }

  void take_opening() { at_ += is_at_one_of("-+", 2) ? 3 : 2; }

  // Takes a whole tag such as {% raw %}, or nothing.
  bool take_bare_statement(std::string_view keyword) {
    const size_t start = at_;
    take_opening();
    skip_while(is_space);
    if (take(keyword)) {
      skip_while(is_space);
      if ((keyword == "raw" && take("%}")) || take_closing("%}")) return true;
    }
    at_ = start;
    return false;
  }

  void read_raw() {
    const size_t start = at_;
    for (size_t tag = at_; (tag = source_.find("{%", tag)) != std::string_view::npos; ++tag) {
      at_ = tag;
      if (!take_bare_statement("endraw")) continue;
      const size_t after = std::exchange(at_, start);
      read_data(tag);
      at_ = after;
      return;
    }
    at_ = start;
    refuse("'raw' has no 'endraw'");
  }

  void read_tag() {
    const char type = peek(1);
    if (type == '%' && take_bare_statement("raw")) return read_raw();
    take_opening();
    if (type == '#') {
      if (source_.find("#}", at_) == std::string_view::npos) refuse("a comment is not closed");
      while (!take_closing("#}")) ++at_;
      return;
    }
    add(type == '{' ? Token::Type::output_begin : Token::Type::statement_begin, "");
    const int first_line = line();
    const std::string_view closing = type == '{' ? "}}" : "%}";
    open_braces_ = 0;
    while (true) {
      skip_while(is_space);
      if (at_ == source_.size()) fail("line {}: a tag is not closed with '{}'.", first_line, closing);
      const int last_line = line();
      if (open_braces_ <= 0 && take_closing(closing))
        return tokens_.push_back({Token::Type::tag_end, last_line, std::string(closing)});
      read_token();
    }
  }

  void read_token() {
    if (is_at_one_of("'\"")) return read_string();
    if (is_at_one_of(kDigits)) return read_number();
    const size_t start = at_;
    skip_while([](char32_t code) { return code == '_' || is_alphanumeric(code); });
    if (at_ > start) return add(Token::Type::name, source_.substr(start, at_ - start));
    for (const std::string_view symbol : kLongSymbols) {
      if (take(symbol)) return add(Token::Type::symbol, symbol);
    }
    const std::string_view symbol = source_.substr(at_, character_at(source_, at_).end - at_);
    if (!is_at_one_of(kShortSymbols)) refuse(fmt::format("the character '{}' is not expected", printable(symbol)));
    open_braces_ += symbol == "{" ? 1 : symbol == "}" ? -1 : 0;
    add(Token::Type::symbol, symbol);
    ++at_;
  }

  void skip_digits(std::string_view digits) {
    while (is_at_one_of(digits) || (peek() == '_' && is_at_one_of(digits, 1))) ++at_;
  }

  void read_number() {
    const size_t start = at_;
    const bool has_prefix = peek() == '0' && is_at_one_of("xXoObB", 1);
    if (has_prefix) at_ += 2;
    skip_digits(has_prefix ? "0123456789abcdefABCDEF" : kDigits);
    const size_t integer_end = at_;
    // In `pairs.0.1`, each number is an index.
    if (!has_prefix && source_[start - 1] != '.') {
      if (is_at_one_of(kDigits, 1) && take(".")) skip_digits(kDigits);
      const size_t exponent = is_at_one_of("+-", 1) ? 2 : 1;
      if (is_at_one_of("eE") && is_at_one_of(kDigits, exponent)) {
        at_ += exponent;
        skip_digits(kDigits);
      }
    }
    add(at_ == integer_end ? Token::Type::integer : Token::Type::real, source_.substr(start, at_ - start));
  }

  void read_string() {
    Token token{Token::Type::string, line(), ""};
    const std::string_view quote = source_.substr(at_++, 1);
    while (!take(quote)) {
      if (at_ == source_.size()) fail("line {}: a string is not closed.", token.line);
      token.text += take("\\") ? read_escape() : std::string(1, source_[at_++]);
    }
    tokens_.push_back(std::move(token));
  }

  std::string read_escape() {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    if (is_at_one_of(kLetters)) return {kMeanings[kLetters.find(source_[at_++])]};
    if (take("\n")) return "";
    if (take("x")) return read_code(2);
    if (take("u")) return read_code(4);
    if (take("U")) return read_code(8);
    if (take("N")) refuse("the escape \\N is not supported");
    char32_t octal = 0;
    const size_t start = at_;
    while (at_ < start + 3 && is_at_one_of("01234567")) octal = octal * 8 + (source_[at_++] - '0');
    return at_ > start ? utf8_of(octal) : "\\";
  }

  std::string read_code(size_t size) {
    const std::string_view digits = source_.substr(at_, size);
    const bool is_whole = digits.size() == size && digits.find_first_not_of("0123456789abcdefABCDEF") == Text::kNowhere;
    const int64_t code = is_whole ? parse_integer(digits, 16).value() : -1;
    if (code < 0 || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) refuse("an escape names no character");
    at_ += size;
    return utf8_of(static_cast<char32_t>(code));
  }

  std::string_view source_;
  size_t at_ = 0;
  size_t counted_ = 0;  // Up to where `line_` has counted newlines.
  int line_ = 1;
  int open_braces_ = 0;  // Inside a dict, }} does not end the tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(with_plain_newlines(source)).run(); }

}  // namespace nybble::text::jinja
