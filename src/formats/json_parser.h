// JSON text, through the one parser, as a tree or as events. Errors give the place, and not the file's name.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace nybble {

// Also takes the NaN and Infinity that Python writes.
nlohmann::json parse_json_tree(std::string text);

struct JsonEvent {
  enum class Kind : uint8_t { open_list, open_object, close, key, string, integer, real, boolean, null };

  Kind kind;
  int depth = 0;          // The lists and objects around it.
  size_t end = 0;         // Of a key or a bracket, in the text.
  std::string_view text;  // Of a key or a string, or a real number as it is written. It lasts only for the call.
  int64_t integer = 0;    // Or a boolean. An integer that does not fit is a real.
  double real = 0;
};

// For what a tree would lose, the order of keys and a number's digits, or would take too much memory for. It keeps none
// of the text, not even the pages of a mapped file.
void for_each_json_event(std::string_view text, FunctionRef<void(const JsonEvent&)> visit);
// The same, with Python's NaN and Infinity.
void for_each_python_json_event(std::string text, FunctionRef<void(const JsonEvent&)> visit);

}  // namespace nybble
