#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "grammar/value_syntax.h"

namespace nybble::answers {

// Rewrites one value from a model's syntax into JSON, as it arrives. JSON itself passes unchanged. It checks nothing,
// since a grammar has held the model to the syntax.
class ValueReader {
 public:
  // The syntax must outlive it. With `opened`, the value is a string whose opening has been read.
  explicit ValueReader(const grammar::ValueSyntax& syntax, const grammar::StringSyntax* opened = nullptr)
      : syntax_(&syntax), string_(opened), owes_quote_(opened != nullptr) {}

  // Moves what it can from `text` to `json`. Gives whether the value has ended.
  bool read(std::string_view& text, std::string& json, bool is_last);

 private:
  // Each gives false if it needs more text.
  bool read_string(std::string_view& text, std::string& json, bool is_last);
  bool read_token(std::string_view& text, std::string& json, bool is_last);

  const grammar::ValueSyntax* syntax_;
  const grammar::StringSyntax* string_;  // That in which the text is.
  bool owes_quote_;
  std::string brackets_;  // Those that are open.
  bool expects_key_ = false;
};

}  // namespace nybble::answers
