#include "grammar/regex_syntax.h"

#include <algorithm>
#include <optional>

namespace nybble::grammar {
namespace {

constexpr size_t kLongestPattern = 100'000;
constexpr int kDeepestGroup = 64;

// JavaScript and Python disagree on whether these are white space, so neither \s nor its opposite has them.
CharSet disputed_spaces() { return CharSet({{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}}); }

std::optional<CharSet> named_class(char32_t letter) {
  static const CharSet digits = CharSet::range('0', '9');
  static const CharSet word = CharSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
  static const CharSet space =
      CharSet::of(U"\t\n\v\f\r \u00A0\u1680\u2028\u2029\u202F\u205F\u3000") | CharSet::range(0x2000, 0x200A);
  for (const auto& [name, characters] : {std::pair(U'd', &digits), std::pair(U'w', &word), std::pair(U's', &space)}) {
    if (letter == name) return *characters;
    if (letter == name - 'a' + 'A') return ~*characters - (name == 's' ? disputed_spaces() : CharSet());
  }
  return std::nullopt;
}

bool is_one_character(const CharSet& set) {
  return set.ranges().size() == 1 && set.ranges().front().first == set.ranges().front().last;
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : text_(characters_of(pattern)) {}

  RegexNode parse() {
    RegexNode whole = choice(0);
    if (!is_at_end()) refuse("a ) closes no group");
    return whole;
  }

 private:
  using Kind = RegexNode::Kind;

  [[noreturn]] void refuse(std::string_view reason) const { fail("at character {}, {}. Rewrite it.", at_, reason); }

  bool is_at_end() const { return at_ == text_.size(); }
  bool sees(std::u32string_view word) const { return text_.compare(at_, word.size(), word) == 0; }

  bool takes(std::u32string_view word) {
    if (!sees(word)) return false;
    at_ += word.size();
    return true;
  }

  char32_t next() {
    if (is_at_end()) refuse("it ends too soon");
    return text_[at_++];
  }

  RegexNode choice(int depth) {
    if (depth > kDeepestGroup) refuse(fmt::format("groups are nested more than {} deep", kDeepestGroup));
    RegexNode options = {Kind::choice};
    do {
      RegexNode& sequence = options.parts.emplace_back(RegexNode{Kind::sequence});
      while (!is_at_end() && !sees(U"|") && !sees(U")")) sequence.parts.push_back(repeated(atom(depth)));
    } while (takes(U"|"));
    return options;
  }

  RegexNode atom(int depth) {
    if (takes(U"^") || takes(U"\\A")) return {Kind::text_start};
    if (takes(U"$") || takes(U"\\Z") || takes(U"\\z")) return {Kind::text_end};
    if (takes(U"(")) return group(depth);
    if (takes(U"[")) return {Kind::characters, bracketed()};
    if (takes(U".")) return {Kind::characters, ~CharSet::of(U"\n\r\u2028\u2029")};
    if (counts()) refuse("there is nothing to repeat");
    if (sees(U"\\b") || sees(U"\\B")) refuse("word boundaries are not supported");
    return {Kind::characters, single()};
  }

  RegexNode group(int depth) {
    if (sees(U"?=") || sees(U"?!") || sees(U"?<=") || sees(U"?<!")) refuse("lookaround is not supported");
    if (takes(U"?<") || takes(U"?P<")) {
      while (next() != '>') {
      }
    } else if (!takes(U"?:") && sees(U"?")) {
      refuse("flags and special groups are not supported");
    }
    RegexNode inner = choice(depth + 1);
    if (!takes(U")")) refuse("a group is not closed");
    return inner;
  }

  CharSet bracketed() {
    const bool is_negated = takes(U"^");
    if (sees(U"]")) refuse("a class is empty; \\] is the bracket itself");
    std::vector<CharRange> ranges;
    while (!takes(U"]")) {
      if (sees(U"[:")) refuse("POSIX classes are not supported");
      const bool is_about_spaces = sees(U"\\s") || sees(U"\\S");
      CharSet item = single();
      if (is_negated && is_about_spaces) item = item | disputed_spaces();
      if (is_one_character(item) && !sees(U"-]") && takes(U"-")) item = range_from(item.ranges().front().first);
      ranges.insert(ranges.end(), item.ranges().begin(), item.ranges().end());
    }
    return is_negated ? ~CharSet(std::move(ranges)) : CharSet(std::move(ranges));
  }

  CharSet range_from(char32_t first) {
    const CharSet last = single();
    if (!is_one_character(last)) return CharSet::of(std::u32string{first, U'-'}) | last;
    if (last.ranges().front().first < first) refuse("a range runs backwards");
    return CharSet::range(first, last.ranges().front().first);
  }

  CharSet single() {
    char32_t character = next();
    if (character == '\\') {
      if (const std::optional<CharSet> named = named_class(character = next())) return *named;
      character = escaped(character);
    }
    return CharSet::range(character, character);
  }

  char32_t escaped(char32_t letter) {
    constexpr std::u32string_view kLetters = U"0bfnrtv";
    constexpr char32_t kMeanings[] = {0, '\b', '\f', '\n', '\r', '\t', '\v'};
    if (const size_t index = kLetters.find(letter); index != std::u32string_view::npos) return kMeanings[index];
    if (letter == 'x') return hexadecimal(2);
    if (letter == 'u') return code_point();
    if (letter == 'p' || letter == 'P') refuse("Unicode properties are not supported");
    if ((letter >= '1' && letter <= '9') || letter == 'k') refuse("back-references are not supported");
    if (letter != '_' && named_class('w')->contains(letter)) refuse("this escape is not supported");
    return letter;
  }

  char32_t code_point() {
    if (takes(U"{")) {
      char32_t code = hexadecimal(1);
      while (code <= 0x10FFFF && !takes(U"}")) code = code * 16 + hexadecimal(1);
      if (code > 0x10FFFF) refuse("there is no such character");
      return code;
    }
    const char32_t unit = hexadecimal(4);
    if (unit < 0xD800 || unit > 0xDBFF || !(sees(U"\\ud") || sees(U"\\uD"))) return unit;
    at_ += 2;
    return 0x10000 + ((unit & 0x3FF) << 10 | (hexadecimal(4) & 0x3FF));
  }

  char32_t hexadecimal(int digits) {
    char32_t value = 0;
    for (; digits > 0; --digits) {
      const size_t digit = std::u32string_view(U"0123456789abcdefABCDEF").find(next());
      if (digit == std::u32string_view::npos) refuse("a hexadecimal digit is missing");
      value = value * 16 + (digit < 16 ? digit : digit - 6);
    }
    return value;
  }

  std::optional<int64_t> number() {
    std::optional<int64_t> value;
    while (!is_at_end() && text_[at_] >= '0' && text_[at_] <= '9')
      value = std::min<int64_t>(value.value_or(0) * 10 + (next() - '0'), INT32_MAX);
    return value;
  }

  // A brace that starts no count is itself.
  std::optional<std::pair<int64_t, int64_t>> counts() {
    if (takes(U"*")) return {{0, kUnbounded}};
    if (takes(U"+")) return {{1, kUnbounded}};
    if (takes(U"?")) return {{0, 1}};
    const size_t start = at_;
    if (!takes(U"{")) return std::nullopt;
    const std::optional<int64_t> least = number();
    const std::optional<int64_t> most = takes(U",") ? number() : least;
    if ((least || most) && takes(U"}")) return {{least.value_or(0), most.value_or(kUnbounded)}};
    at_ = start;
    return std::nullopt;
  }

  RegexNode repeated(RegexNode part) {
    const auto range = counts();
    if (!range) return part;
    if (range->first > range->second) refuse("a count runs backwards");
    takes(U"?");  // A lazy repeat matches the same texts.
    RegexNode repeat = {.kind = Kind::repeat, .least = range->first, .most = range->second};
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  std::u32string text_;
  size_t at_ = 0;
};

}  // namespace

RegexNode parse_regex(std::string_view pattern) {
  if (pattern.size() > kLongestPattern) fail("it is longer than {} bytes. Shorten it.", kLongestPattern);
  return RegexParser(pattern).parse();
}

}  // namespace nybble::grammar
