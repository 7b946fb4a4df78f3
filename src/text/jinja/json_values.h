// Python's json.loads and json.dumps.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace nybble::text::jinja {

// Errors start with `name`.
Value read_json(std::string_view json, const std::string& name);

struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
  bool sort_keys = false;
};

Text write_json(const Value& value, const JsonStyle& style);

}  // namespace nybble::text::jinja
