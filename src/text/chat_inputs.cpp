#include "text/chat_inputs.h"

#include <algorithm>

#include "base/error.h"
#include "text/chat_content.h"
#include "text/jinja/json_values.h"

namespace nybble::text {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::Value;

const Value* member_of(const Dict& dict, std::string_view name) { return dict.find(Value::string(name)); }

// A word cannot hold a special token, or close one that the template opens.
bool is_plain_word(const Value& value) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  return value.is_string() && std::all_of(value.view().begin(), value.view().end(), is_allowed);
}

Value as_literal(const Value& value) {
  if (value.is_string()) return Value::string(jinja::Text(value.view(), /*is_literal=*/true));
  if (value.is(Kind::list)) {
    jinja::Values items;
    for (const Value& item : value.items()) items.push_back(as_literal(item));
    return Value::sequence(std::move(items));
  }
  if (!value.is(Kind::dict)) return value;
  Dict members;
  for (const auto& [key, member] : value.as_dict().entries()) members.set(as_literal(key), as_literal(member));
  return Value::dict(std::move(members));
}

// Templates paste a message's role and a part's type into special tokens, as in '<|' + role + '|>', so `label` stays
// unmarked. Any label but a plain word is marked after all, since it could forge a turn.
Dict as_literal_but_for(const Value& dict, std::string_view label) {
  Dict marked = as_literal(dict).as_dict();
  const Value* word = member_of(dict.as_dict(), label);
  if (word != nullptr && is_plain_word(*word)) marked.set(Value::string(label), *word);
  return marked;
}

Value as_literal_message(const Value& message) {
  Dict marked = as_literal_but_for(message, "role");
  const Value* content = member_of(message.as_dict(), "content");
  if (content != nullptr && content->is(Kind::list)) {
    jinja::Values parts;
    for (const Value& part : content->items())
      parts.push_back(part.is(Kind::dict) ? Value::dict(as_literal_but_for(part, "type")) : as_literal(part));
    marked.set(Value::string("content"), Value::sequence(std::move(parts)));
  }
  return Value::dict(std::move(marked));
}

// As transformers does: drops null members, and offers the reasoning under both names that templates read.
Dict normalised(const Dict& message) {
  const Value* reasoning = nullptr;
  for (const std::string_view name : {"reasoning", "thinking", "reasoning_content"}) {  // The last one wins.
    const Value* member = member_of(message, name);
    if (member != nullptr && !member->is(Kind::none)) reasoning = member;
  }
  Dict result;
  if (reasoning != nullptr) result.set(Value::string("thinking"), *reasoning);
  for (const auto& [key, member] : message.entries()) {
    if (!member.is(Kind::none)) result.set(key, member);
  }
  if (reasoning != nullptr) result.set(Value::string("reasoning_content"), *reasoning);
  return result;
}

Value messages_from(const std::string& json, bool has_images) {
  constexpr std::string_view kExample = R"({"role": "user", "content": "Hello"})";
  const Value given = jinja::read_json(json, "the messages");
  if (!given.is(Kind::list)) fail("the messages must be a JSON list, such as [{}].", kExample);
  if (given.items().empty()) fail("the list of messages is empty. Add one, such as {}.", kExample);
  jinja::Values messages;
  for (const Value& item : given.items()) {
    const Value* role = item.is(Kind::dict) ? member_of(item.as_dict(), "role") : nullptr;
    if (role == nullptr || !role->is_string())
      fail("message {} must be an object with a string as its \"role\", such as {}.", messages.size() + 1, kExample);
    const Value message = in_context(fmt::format("message {}", messages.size() + 1), [&] {
      return Value::dict(with_checked_parts(normalised(item.as_dict()), has_images));
    });
    messages.push_back(role->view() == "assistant" ? message : as_literal_message(message));
  }
  return Value::sequence(std::move(messages));
}

Value descriptions_from(const Value& given, std::string_view name) {
  const auto is_object = [](const Value& item) { return item.is(Kind::dict); };
  if (!given.is(Kind::none) &&
      !(given.is(Kind::list) && std::all_of(given.items().begin(), given.items().end(), is_object)))
    fail("the {} must be a JSON list of objects.", name);
  return as_literal(given);
}

}  // namespace

Dict template_inputs(const Conversation& conversation) {
  Dict inputs;
  inputs.set(Value::string("messages"), messages_from(conversation.messages, conversation.has_images));
  inputs.set(Value::string("tools"), descriptions_from(jinja::read_json(conversation.tools, "the tools"), "tools"));
  inputs.set(Value::string("documents"), {});
  inputs.set(Value::string("add_generation_prompt"), Value::boolean(conversation.add_generation_prompt));

  const Value variables = jinja::read_json(conversation.variables, "the template's variables");
  if (!variables.is(Kind::dict))
    fail("the template's variables must be a JSON object, such as {}.", R"({"enable_thinking": false})");
  for (const auto& [name, value] : variables.as_dict().entries()) {
    if (name.view() == "messages") fail("the template's variables hold 'messages'. Give the messages on their own.");
    const bool is_description = name.view() == "tools" || name.view() == "documents";
    inputs.set(name, is_description ? descriptions_from(value, name.view()) : value);
  }
  return inputs;
}

}  // namespace nybble::text
