#include "text/tokenizer/regex_dialect.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "base/error.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

constexpr std::string_view kSpaceMembers =
    R"(\t-\r \x{85}\x{A0}\x{1680}\x{2000}-\x{200A}\x{2028}\x{2029}\x{202F}\x{205F}\x{3000})";
// The ranges are the letters in circles and squares, which are alphabetic symbols.
constexpr std::string_view kWordMembers = R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24B6}-\x{24E9}\x{1F130}-\x{1F149})"
                                          R"(\x{1F150}-\x{1F169}\x{1F170}-\x{1F189})";

// Outside brackets, Oniguruma also takes Latin-1's superscripts and fractions for parts of words.
constexpr std::string_view kBareWordMembers = R"(\x{B2}\x{B3}\x{B9}\x{BC}-\x{BE})";

// A union of characters. What cannot stand between PCRE2's brackets is an expression that matches one character.
struct CharacterSet {
  std::string members;
  std::vector<std::string> expressions;

  void add(const CharacterSet& other) {
    members += other.members;
    expressions.insert(expressions.end(), other.expressions.begin(), other.expressions.end());
  }

  std::string expression() const {
    if (expressions.empty()) return fmt::format("[{}]", members);
    if (members.empty() && expressions.size() == 1) return expressions.front();
    std::string choices = members.empty() ? "" : fmt::format("|[{}]", members);
    for (const std::string& choice : expressions) choices += "|" + choice;
    return fmt::format("(?>{})", choices.substr(1));
  }

  CharacterSet complement() const {
    if (expressions.empty()) return {.expressions = {fmt::format("[^{}]", members)}};
    return {.expressions = {fmt::format("(?:(?!{})(?s:.))", expression())}};
  }
};

std::string escaped_code(char32_t code) { return fmt::format("\\x{{{:X}}}", static_cast<uint32_t>(code)); }

class RegexTranslator {
 public:
  explicit RegexTranslator(std::string_view source) : rest_(source) {}

  std::string whole() {
    const std::string guard = run_guard();
    const std::string body = alternatives();
    if (!rest_.empty()) fail("a ')' has no '('");
    return "(*LF)(?m)" + (has_alternatives_ ? "" : guard) + body;
  }

 private:
  static constexpr int kDeepest = 64;

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string_view take_until(char closing) {
    const size_t size = rest_.find(closing);
    if (size == std::string_view::npos) fail("a '{}' is missing", closing);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size + 1);
    return taken;
  }

  [[noreturn]] void refuse(size_t size) const { fail("'{}' is not supported", printable(rest_.substr(0, size))); }

  // If X+Y fails at the start of a run of X, it fails all through it. Not trying there keeps \s+$ linear.
  std::string run_guard() const {
    RegexTranslator ahead = *this;
    const std::optional<CharacterSet> set = ahead.character_set();
    if (!set || !ahead.take("+") || ahead.rest_.empty() || !ahead.quantifier().empty()) return "";
    return fmt::format("(?:\\G|(?<!{}))", set->expression());
  }

  std::string alternatives() {
    if (++depth_ > kDeepest) fail("it is nested too deeply");
    std::string result;
    while (!rest_.empty() && rest_.front() != ')') {
      if (take("|")) {
        has_alternatives_ |= depth_ == 1;
        result += '|';
        continue;
      }
      std::string term = atom();
      term += quantifier();
      for (std::string next = quantifier(); !next.empty(); next = quantifier()) {
        term = fmt::format("(?:{}){}", term, next);
      }
      result += term;
    }
    --depth_;
    return result;
  }

  // Empty if there is none. A '+' after braces is another quantifier, and so is a '?' after an exact count.
  std::string quantifier() {
    for (const std::string_view sign : {"*?", "+?", "??", "*+", "++", "?+", "*", "+", "?"}) {
      if (take(sign)) return std::string(sign);
    }
    const size_t closing = rest_.find_first_not_of("0123456789,", 1);
    if (!rest_.starts_with('{') || closing == std::string_view::npos || rest_[closing] != '}') return "";
    const std::string_view counts = rest_.substr(1, closing - 1);
    const auto commas = std::count(counts.begin(), counts.end(), ',');
    if (commas > 1 || std::ssize(counts) == commas) return "";
    rest_.remove_prefix(closing + 1);
    return fmt::format("{{{}{}}}{}", counts.starts_with(',') ? "0" : "", counts, commas == 1 && take("?") ? "?" : "");
  }

  std::string atom() {
    if (const std::optional<CharacterSet> set = character_set()) return set->expression();
    if (take("(")) return group();
    for (const std::string_view same : {".", "^", "$", "\\A", "\\z", "\\Z"}) {
      if (take(same)) return std::string(same);
    }
    if (take("\\b")) return fmt::format("(?:(?<=[{0}])(?![{0}])|(?<![{0}])(?=[{0}]))", word_members());
    if (take("\\B")) return fmt::format("(?:(?<=[{0}])(?=[{0}])|(?<![{0}])(?![{0}]))", word_members());
    if (!quantifier().empty()) fail("a quantifier has nothing to repeat");
    return escaped_code(character());
  }

  std::string group() {
    if (take("?i)")) return fmt::format("(?i:{})", alternatives());
    if (take("?m)")) return fmt::format("(?s:{})", alternatives());
    std::string_view kind = take("?m:") ? "?s:" : "";
    for (const std::string_view same : {"?:", "?=", "?!", "?<=", "?<!", "?>", "?i:", "?-i:"}) {
      if (kind.empty() && take(same)) kind = same;
    }
    if (kind.empty() && take("?<")) take_until('>');
    if (kind.empty() && rest_.starts_with('?')) refuse(2);
    const std::string body = alternatives();
    if (!take(")")) fail("a ')' is missing");
    return fmt::format("({}{})", kind.empty() ? "?:" : kind, body);
  }

  std::string word_members() const { return std::string(kWordMembers).append(brackets_ == 0 ? kBareWordMembers : ""); }

  std::optional<CharacterSet> character_set() {
    if (take("[")) return bracketed();
    if (take("\\p{")) return take("^") ? property('P') : property('p');
    if (take("\\P{")) return take("^") ? property('p') : property('P');
    const std::string word = word_members();
    const struct {
      std::string_view name, opposite, members;
    } shorthands[] = {
        {"\\s", "\\S", kSpaceMembers}, {"\\w", "\\W", word}, {"\\d", "\\D", "\\p{Nd}"}, {"\\h", "\\H", "0-9A-Fa-f"}};
    for (const auto& [name, opposite, members] : shorthands) {
      if (take(name)) return CharacterSet{std::string(members)};
      if (take(opposite)) return CharacterSet{std::string(members)}.complement();
    }
    return std::nullopt;
  }

  // A longer name than a general category's is a script's. Without "sc:", PCRE2 adds what the script shares with
  // others.
  CharacterSet property(char letter) {
    const std::string_view name = take_until('}');
    return {fmt::format("\\{}{{{}{}}}", letter, name.size() > 2 ? "sc:" : "", name)};
  }

  CharacterSet bracketed() {
    if (++brackets_ > kDeepest) fail("it is nested too deeply");
    const bool is_negated = take("^");
    CharacterSet set;
    std::string conditions;
    if (take("]")) set.members = escaped_code(']');
    while (!take("]")) {
      if (rest_.starts_with("[:")) refuse(rest_.find(']') + 1);
      if (take("&&")) {
        conditions += fmt::format("(?={})", set.expression());
        set = {};
      } else if (const std::optional<CharacterSet> nested = character_set()) {
        set.add(*nested);
      } else {
        set.members += escaped_code(character());
        if (!rest_.starts_with("-]") && take("-")) set.members += "-" + escaped_code(character());
      }
    }
    --brackets_;
    if (!conditions.empty()) set = {.expressions = {fmt::format("(?:{}{})", conditions, set.expression())}};
    return is_negated ? set.complement() : set;
  }

  char32_t character() {
    if (take("\\x{")) return hexadecimal(take_until('}'));
    for (const auto& [prefix, digits] : {std::pair<std::string_view, size_t>{"\\x", 2}, {"\\u", 4}}) {
      if (rest_.size() < 2 + digits || !take(prefix)) continue;
      const char32_t code = hexadecimal(rest_.substr(0, digits));
      rest_.remove_prefix(digits);
      return code;
    }
    if (rest_.size() >= 2 && rest_.front() == '\\') {
      const char letter = rest_[1];
      if (const size_t index = std::string_view("aefnrtv").find(letter); index != std::string_view::npos) {
        rest_.remove_prefix(2);
        return "\a\x1B\f\n\r\t\v"[index];
      }
      if ((letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z')) refuse(2);
    }
    take("\\");
    if (rest_.empty()) fail("it is unfinished");
    const Utf8Character next = first_character(rest_);
    rest_.remove_prefix(next.size);
    return next.code;
  }

  static char32_t hexadecimal(std::string_view digits) {
    uint32_t code = 0;
    const char* const end = digits.data() + digits.size();
    const auto [stop, error] = std::from_chars(digits.data(), end, code, 16);
    if (error != std::errc() || stop != end) fail("'{}' is not a hexadecimal number", printable(digits));
    return code;
  }

  std::string_view rest_;
  int depth_ = 0;                  // Of groups.
  int brackets_ = 0;               // How many are open.
  bool has_alternatives_ = false;  // At the top level.
};

}  // namespace

std::string translate_for_pcre2(std::string_view oniguruma) {
  constexpr size_t kLongest = 1 << 16;
  if (oniguruma.size() > kLongest) fail("it is longer than {} bytes", kLongest);
  return RegexTranslator(oniguruma).whole();
}

}  // namespace nybble::text
