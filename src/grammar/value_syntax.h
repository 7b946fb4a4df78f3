// How a model spells JSON values. Some write their tools' arguments in a notation of their own.
#pragma once

#include <string>
#include <vector>

#include "grammar/json_tree.h"

namespace nybble::grammar {

struct StringSyntax {
  std::string opening = "\"";
  std::string closing = "\"";
  // Nothing is escaped, so the text cannot hold `closing`. Otherwise that is one character, and escapes are JSON's.
  bool is_raw = false;

  char quote() const { return is_raw ? '\0' : closing.front(); }
  std::string spell(std::string_view text) const;
};

struct ValueSyntax {
  std::string comma = ", ";
  std::string colon = ": ";
  std::vector<StringSyntax> strings = {{}};  // Any may be used; the first is the usual one.
  bool has_bare_keys = false;
  bool has_python_words = false;  // True, False and None, besides JSON's.
  bool sorts_keys = false;

  std::string spell(const JsonTree& value) const;
};

// The arguments of a call, where they are no JSON object:
//   empty | opening KEY VALUE (separator KEY VALUE)*
// A VALUE is one of `strings`, or any other value between `before_value` and `after_value`.
struct ArgumentSyntax {
  std::string empty;
  std::string opening;
  std::string separator;
  std::vector<StringSyntax> strings;
  std::string before_value;
  std::string after_value;

  std::string spell(const JsonTree& arguments, const ValueSyntax& values) const;
};

}  // namespace nybble::grammar
