#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "text/marked_text.h"

namespace nybble {
class Json;
}

namespace nybble::text {

// A string or a regular expression to look for. Copies share it, and any thread may use it.
class Pattern {
 public:
  static Pattern literal(std::string text);
  // In Oniguruma's dialect. An error gives the cause alone.
  static Pattern regex(std::string_view expression);
  // From {"String": ...} or {"Regex": ...}.
  static Pattern from_json(const Json& pattern);

  // From left to right. To a regular expression, a byte that is not UTF-8 looks like a control character.
  void for_each_match(std::string_view text, FunctionRef<void(ByteRange)> visit) const;
  std::string replace_all(std::string_view text, std::string_view replacement) const;

 private:
  class Compiled;

  std::string literal_;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace nybble::text
