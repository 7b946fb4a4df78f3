#include "text/chat_content.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/read_settings.h"
#include "formats/text.h"

namespace nybble::text {
namespace {

using jinja::Dict;
using jinja::Kind;
using jinja::Value;
using RunTemplate = FunctionRef<MarkedText(const Value& messages)>;

constexpr std::array kTextTypes = {"text", "input_text", "output_text"};
constexpr std::array kMediaTypes = {"*image*", "*audio*", "*video*", "input_file"};

const Value* field_of(const Value& object, std::string_view name) {
  return object.is(Kind::dict) ? object.as_dict().find(Value::string(name)) : nullptr;
}

std::string_view word_at(const Value& object, std::string_view name) {
  const Value* word = field_of(object, name);
  return word != nullptr && word->is_string() ? word->view() : "";
}

Value with_field(const Value& object, std::string_view name, Value field) {
  Dict changed = object.as_dict();
  changed.set(Value::string(name), std::move(field));
  return Value::dict(std::move(changed));
}

template <class Change>
Value each_changed(const Value& list, const Change& change) {
  jinja::Values items;
  for (const Value& item : list.items()) items.push_back(change(item));
  return Value::sequence(std::move(items));
}

// Null if its content is not a list of parts. Other lists are data for the template, and a tool's data may have types.
const Value* parts_of(const Value& message) {
  const Value* content = field_of(message, "content");
  if (content == nullptr || !content->is(Kind::list)) return nullptr;
  const bool is_result = word_at(message, "role") == "tool" || word_at(message, "role") == "ipython";
  const auto is_part = [&](const Value& item) {
    const std::string_view type = word_at(item, "type");
    if (!is_result) return !type.empty();
    return matches_any(type, kMediaTypes) || (matches_any(type, kTextTypes) && field_of(item, "text") != nullptr);
  };
  return std::ranges::any_of(content->items(), is_part) || (content->items().empty() && !is_result) ? content : nullptr;
}

[[noreturn]] void refuse_part(const Value& part) {
  fail(R"(a content part of type '{}' is not supported. Leave it out, or give {{"type": "text", "text": "…"}}.)",
       printable(word_at(part, "type")));
}

Value as_text_part(const Value& part) {
  if (!matches_any(word_at(part, "type"), kTextTypes)) refuse_part(part);
  const Value* text = field_of(part, "text");
  if (text == nullptr || !text->is_string()) fail(R"(a text part must have a string as its "text".)");
  return with_field(part, "type", Value::string("text"));
}

bool is_text_part(const Value& part) { return word_at(part, "type") == "text"; }

Value with_parts_joined(const Value& message) {
  const Value* parts = parts_of(message);
  if (parts == nullptr) return message;
  jinja::Text joined;
  for (const Value& part : parts->items()) {
    if (!is_text_part(part)) refuse_part(part);
    joined.append(field_of(part, "text")->as_text());
  }
  return with_field(message, "content", Value::string(std::move(joined)));
}

bool lacks_content(const Value& message) { return field_of(message, "content") == nullptr; }

MarkedText run_with_contents(const Value& messages, RunTemplate run) {
  try {
    return run(messages);
  } catch (const Error&) {
    if (std::ranges::none_of(messages.items(), lacks_content)) throw;
  }
  return run(each_changed(messages, [](const Value& message) {
    return lacks_content(message) ? with_field(message, "content", Value::string("")) : message;
  }));
}

// Given a list, a template for strings may fail, but it may also write nothing, or print the list. So it is tried with
// a word of ours as each part's text: that must come out as often as it does from strings, and not inside an object.
bool takes_parts(const Value& messages, RunTemplate run) {
  static constexpr std::string_view kWord = "9061827354";
  const Value trial = each_changed(messages, [](const Value& message) {
    const Value* parts = parts_of(message);
    if (parts == nullptr) return message;
    return with_field(message, "content", each_changed(*parts, [](const Value& part) {
                        return is_text_part(part) ? with_field(part, "text", Value::string(kWord)) : part;
                      }));
  });
  const auto words_from = [&](const auto& change) -> int64_t {
    std::string text;
    try {
      text = run_with_contents(each_changed(trial, change), run).text;
    } catch (const Error&) {
      return -1;
    }
    if (contains(text, fmt::format("'text': '{}", kWord)) || contains(text, fmt::format(R"("text": "{})", kWord)))
      return -1;
    int64_t count = 0;
    for (size_t at = text.find(kWord); at != std::string::npos; at = text.find(kWord, at + 1)) ++count;
    return count;
  };
  const int64_t from_parts = words_from([](const Value& message) { return message; });
  const int64_t from_strings = words_from(with_parts_joined);
  return from_parts > from_strings || (from_parts > 0 && from_parts == from_strings);
}

}  // namespace

Dict with_checked_parts(Dict message, bool has_images) {
  const Value whole = Value::dict(message);
  const Value* parts = parts_of(whole);
  if (parts == nullptr) return message;
  const bool is_assistants = word_at(whole, "role") == "assistant";
  message.set(Value::string("content"), each_changed(*parts, [&](const Value& part) {
                const std::string_view type = word_at(part, "type");
                return (is_assistants && type == "thinking") || (has_images && type == "image") ? part
                                                                                                : as_text_part(part);
              }));
  return message;
}

MarkedText render_any_content(const Value& messages, RunTemplate run) {
  const bool has_parts =
      std::ranges::any_of(messages.items(), [](const Value& message) { return parts_of(message) != nullptr; });
  return run_with_contents(
      has_parts && !takes_parts(messages, run) ? each_changed(messages, with_parts_joined) : messages, run);
}

}  // namespace nybble::text
