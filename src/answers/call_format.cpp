#include "answers/call_format.h"

#include <cctype>

#include "formats/text.h"

namespace nybble::answers {

void CallFormat::find_trigger() {
  std::string_view text = trimmed(opening);
  text = text.substr(0, text.find_first_of(std::string{kId, kNumber, '\n'}));
  const bool is_bracketed = text.size() > 1 && text[0] == '[' && std::isalpha(static_cast<uint8_t>(text[1])) != 0;
  must_lead = !text.starts_with('<') && !is_bracketed;
  const size_t last = text.find(must_lead ? ':' : is_bracketed ? ']' : '>');
  trigger = text.substr(0, last == std::string_view::npos ? last : last + 1);
}

std::string_view CallFormat::after_trigger() const {
  return std::string_view(opening).substr(opening.find(trigger) + trigger.size());
}

std::string CallFormat::spell(std::span<const ToolCall> calls) const {
  std::string text;
  for (const ToolCall& call : calls) {
    const JsonTree object = read_json_tree(call.arguments, "a tool call's arguments");
    text += text.empty() ? opening : between.value_or(closing + opening);
    text += call.name + (arguments ? arguments->spell(object, values) : before_json.front() + values.spell(object));
  }
  return text + closing;
}

}  // namespace nybble::answers
