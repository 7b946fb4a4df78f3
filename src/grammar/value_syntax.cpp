#include "grammar/value_syntax.h"

namespace nybble::grammar {

std::string StringSyntax::spell(std::string_view text) const {
  if (is_raw) return opening + std::string(text) + closing;
  std::string spelled = opening;
  for (const char& byte : text) {
    if (byte == quote()) spelled += '\\';
    spelled += byte == '"' ? "\"" : json_escaped({&byte, 1});
  }
  return spelled + closing;
}

std::string ValueSyntax::spell(const JsonTree& value) const {
  if (value.is_string()) return strings.front().spell(value.get_ref<const std::string&>());
  if (!value.is_structured()) return json_text(value);
  std::string text;
  for (const auto& [key, item] : value.items()) {
    if (!text.empty()) text += comma;
    if (value.is_object()) text += (has_bare_keys ? key : strings.front().spell(key)) + colon;
    text += spell(item);
  }
  return value.is_object() ? '{' + text + '}' : '[' + text + ']';
}

std::string ArgumentSyntax::spell(const JsonTree& arguments, const ValueSyntax& values) const {
  if (arguments.empty()) return empty;
  std::string text;
  for (const auto& [key, value] : arguments.items()) {
    text += (text.empty() ? opening : separator) + key;
    text += value.is_string() ? strings.front().spell(value.get_ref<const std::string&>())
                              : before_value + values.spell(value) + after_value;
  }
  return text;
}

}  // namespace nybble::grammar
