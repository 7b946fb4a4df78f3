#include "text/jinja/json_values.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/json_parser.h"
#include "formats/sniff.h"
#include "formats/text.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace nybble::text::jinja {
namespace {

constexpr std::string_view kJsonEscaped = "\"\\\b\f\n\r\t";
constexpr std::string_view kJsonEscapeLetters = "\"\\bfnrt";

// Of a key, or of a value that is not a list or an object.
Value scalar_value(const JsonEvent& event) {
  using enum JsonEvent::Kind;
  if (event.kind == null) return {};
  if (event.kind == boolean) return Value::boolean(event.integer != 0);
  if (event.kind == integer) return Value::integer(event.integer);
  if (event.kind != real) return Value::string(Text(event.text));
  const bool is_long_integer = event.text.find_first_not_of("-0123456789") == Text::kNowhere;
  return is_long_integer ? Value::string(Text(event.text), Kind::long_integer) : Value::real(event.real);
}

// An object's keys and values take turns.
struct OpenValue {
  bool is_object = false;
  Values items;

  Value closed() && {
    if (!is_object) return Value::sequence(std::move(items));
    Dict members;
    for (size_t index = 0; index < items.size(); index += 2) members.set(items[index], items[index + 1]);
    return Value::dict(std::move(members));
  }
};

std::string json_escape(uint32_t code, bool ensure_ascii) {
  const size_t known = code < 0x80 ? kJsonEscaped.find(static_cast<char>(code)) : Text::kNowhere;
  if (known != Text::kNowhere) return {'\\', kJsonEscapeLetters[known]};
  if (code >= ' ' && (code <= '~' || !ensure_ascii)) return "";
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

class JsonWriter {
 public:
  JsonWriter(Text& out, const JsonStyle& style) : out_(out), style_(style) {}

  void write(const Value& value) {
    if (value.is_string()) return write_string(value.as_text());
    if (value.is(Kind::list) || value.is(Kind::tuple))
      return write_items("[", value.items(), "]", [&](const Value& item) { write(item); });
    if (!value.is(Kind::dict)) return out_.append(spelling_of(value));
    Values keys = values_in(value);
    if (style_.sort_keys) keys = sorted_by(keys, keys, /*descending=*/false);
    write_items("{", keys, "}", [&](const Value& key) {
      write_string(key.is_string() ? key.as_text() : Text(spelling_of(key)));
      out_.append(style_.key_separator);
      write(get_item(value, key));
    });
  }

 private:
  static std::string spelling_of(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return value.is_true() ? "true" : "false";
    if (!value.is_number() && !value.is(Kind::long_integer)) value.refuse("something that JSON can hold");
    if (!value.is(Kind::real) || std::isfinite(value.as_real())) return std::string(to_text(value).view());
    return std::isnan(value.as_real()) ? "NaN" : value.as_real() < 0 ? "-Infinity" : "Infinity";
  }

  void write_string(const Text& text) {
    out_.append("\"");
    append_escaped(out_, text, [&](char32_t code) { return json_escape(code, style_.ensure_ascii); });
    out_.append("\"");
  }

  void write_items(std::string_view opening, std::span<const Value> items, std::string_view closing,
                   FunctionRef<void(const Value&)> write_item) {
    out_.append(opening);
    ++level_;
    for (const Value& item : items) {
      if (&item != items.data()) out_.append(style_.item_separator);
      break_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) break_line();
    out_.append(closing);
  }

  void break_line() {
    if (!style_.indent) return;
    out_.append("\n");
    out_.append(repeat(*style_.indent, level_));
  }

  Text& out_;
  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

Value read_json(std::string_view json, const std::string& name) {
  using enum JsonEvent::Kind;
  refuse_placeholder({name, std::as_bytes(std::span(json)), nullptr});
  std::vector<OpenValue> open(1);
  const auto take = [&](const JsonEvent& event) {
    if (event.kind == open_list || event.kind == open_object) return open.push_back({event.kind == open_object});
    Value value = event.kind == close ? std::move(open.back()).closed() : scalar_value(event);
    if (event.kind == close) open.pop_back();
    open.back().items.push_back(std::move(value));
  };
  in_context(name, [&] { for_each_python_json_event(as_utf8(json), take); });
  return open.front().items.front();
}

Text write_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(out, style).write(value);
  return out;
}

}  // namespace nybble::text::jinja
