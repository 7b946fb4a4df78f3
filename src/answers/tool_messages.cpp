#include "answers/tool_messages.h"

#include "base/error.h"
#include "formats/text.h"

namespace nybble::answers {
namespace {

bool has_role(const JsonTree& message, std::string_view role) {
  const JsonTree* const given = member_in(message, "role");
  return given != nullptr && *given == role;
}

JsonTree& function_of(JsonTree& call) { return member_in(call, "function") != nullptr ? call["function"] : call; }

bool adapt_arguments(JsonTree& function, bool as_text) {
  const JsonTree* const given = member_in(function, "arguments");
  if (given == nullptr || given->is_string() == as_text) return false;
  if (as_text) {
    function["arguments"] = json_text(*given, ", ", ": ");
    return true;
  }
  const auto& text = given->get_ref<const std::string&>();
  try {
    function["arguments"] = read_json_tree(trimmed(text).empty() ? "{}" : text, "the arguments");
  } catch (const Error&) {
    return false;  // A call that was cut short stays as it was written.
  }
  return true;
}

void spell_calls(JsonTree& message, const CallFormat& format) {
  std::vector<ToolCall> calls;
  for (JsonTree& call : message["tool_calls"]) {
    const JsonTree* const name = member_in(function_of(call), "name");
    const JsonTree* const arguments = member_in(function_of(call), "arguments");
    if (name == nullptr || !name->is_string()) fail("a tool call has no name. Give it one.");
    calls.push_back({*name, arguments != nullptr && arguments->is_object() ? json_text(*arguments) : "{}"});
  }
  append_content(message, (content_text(message).empty() ? "" : "\n") + format.spell(calls));
  message.erase("tool_calls");
}

bool adapt_calls(JsonTree& message, const AnswerFormat& format) {
  const JsonTree* const calls = member_in(message, "tool_calls");
  if (calls == nullptr || !calls->is_array() || calls->empty()) return false;
  bool has_changed = !format.shows_calls;
  for (JsonTree& call : message["tool_calls"])
    has_changed |= adapt_arguments(function_of(call), format.needs_arguments_as_text);
  if (!format.shows_calls) spell_calls(message, format.calls.front());
  return has_changed;
}

}  // namespace

std::string content_text(const JsonTree& message) {
  const JsonTree* const content = member_in(message, "content");
  if (content == nullptr || content->is_null()) return "";
  if (content->is_string()) return *content;
  std::string text;
  for (const JsonTree& part : *content) {
    const JsonTree* const own = member_in(part, "text");
    if (own == nullptr || !own->is_string()) return json_text(*content, ", ", ": ");
    text += own->get_ref<const std::string&>();
  }
  return text;
}

void append_content(JsonTree& message, std::string_view text) {
  JsonTree& content = message["content"];
  if (content.is_array()) return content.push_back({{"type", "text"}, {"text", text}});
  if (!content.is_string()) content = content_text(message);
  content.get_ref<std::string&>() += text;
}

bool adapt_tool_messages(JsonTree& messages, const AnswerFormat& format) {
  bool has_changed = false;
  JsonTree adapted = JsonTree::array();
  for (auto message = messages.begin(); message != messages.end();) {
    // Templates that know no tools mostly insist that the roles alternate, so a run of results is one message.
    std::string results;
    for (; message != messages.end() && !format.shows_results && has_role(*message, "tool"); ++message)
      results += fmt::format("The tool's result:\n{}\n\n", content_text(*message));
    if (results.empty()) {
      has_changed |= adapt_calls(*message, format);
      adapted.push_back(std::move(*message++));
      continue;
    }
    // Without this, a small model that was not trained for tools makes the same call again and again.
    adapted.push_back(
        {{"role", "user"}, {"content", results + "If that is enough, answer my question in a sentence."}});
    has_changed = true;
  }
  messages = std::move(adapted);
  return has_changed;
}

void describe_tools(JsonTree& messages, const JsonTree& tools, const AnswerFormat& format) {
  std::string text = "You can call these tools:\n";
  for (const JsonTree& tool : tools) {
    const JsonTree* const function = member_in(tool, "function");
    text += json_text(function != nullptr ? *function : tool, ", ", ": ") + '\n';
  }
  const ToolCall example = {"tool_name", R"({"parameter": "value"})"};
  text += "\nTo call one, write:\n" + format.calls.front().spell({&example, 1});

  if (!messages.empty() && has_role(messages.front(), "system")) return append_content(messages.front(), "\n\n" + text);
  if (format.takes_system || messages.empty() || !messages.front().is_object()) {
    messages.insert(messages.begin(), JsonTree{{"role", "system"}, {"content", text}});
    return;
  }
  JsonTree& content = messages.front()["content"];
  if (content.is_array()) {
    content.insert(content.begin(), JsonTree{{"type", "text"}, {"text", text + "\n\n"}});
  } else {
    content = text + "\n\n" + content_text(messages.front());
  }
}

}  // namespace nybble::answers
