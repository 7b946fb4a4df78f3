#include "text/jinja/access.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"

namespace nybble::text::jinja {
namespace {

std::optional<Value> find_item(const Value& value, const Value& key) {
  if (value.is(Kind::dict)) {
    const Value* found = key.is(Kind::list) || key.is(Kind::dict) ? nullptr : value.as_dict().find(key);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (!key.is_integer() || !(value.is_string() || value.is_indexed())) return std::nullopt;
  const int64_t length = length_of(value);
  const int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
  if (index < 0 || index >= length) return std::nullopt;
  if (value.is_indexed()) return value.items()[index];
  const Text& text = value.as_text();
  const Character character = character_at(text.view(), text.position_of(index));
  return Value::string(text.part(character.begin, character.end), value.kind());
}

std::optional<Value> find_attribute(const Value& value, const Value& name) {
  if (!name.is_string()) return std::nullopt;
  return value.is(Kind::object) ? value.as_object().attribute(value, name) : find_method(value, name.view());
}

struct Slice {
  int64_t first;
  int64_t count;
  int64_t step;
};

Slice resolve_slice(int64_t length, const Value& start, const Value& stop, const Value& stride) {
  const int64_t step = stride.is(Kind::none) ? 1 : std::clamp(stride.as_integer(), -length - 1, length + 1);
  if (step == 0) fail("a slice's step is zero.");
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto resolve = [&](const Value& bound, int64_t fallback) {
    if (bound.is(Kind::none)) return fallback;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), lowest, highest);
  };
  const int64_t first = resolve(start, step > 0 ? lowest : highest);
  const int64_t end = resolve(stop, step > 0 ? highest : lowest);
  return {first, std::max<int64_t>(0, (end - first + step + (step > 0 ? -1 : 1)) / step), step};
}

Text slice_text(const Text& text, const Slice& slice) {
  if (slice.step == 1) return text.part(text.position_of(slice.first), text.position_of(slice.first + slice.count));
  Text result;
  Character character = character_at(text.view(), text.position_of(slice.first));
  for (int64_t i = 0; i < slice.count; ++i) {
    result.append(text, character.begin, character.end);
    for (int64_t skipped = 0; skipped < std::abs(slice.step); ++skipped) {
      character =
          slice.step > 0 ? character_at(text.view(), character.end) : character_before(text.view(), character.begin);
    }
  }
  return result;
}

}  // namespace

Value get_attribute(const Value& value, const Value& name) {
  value.require_defined();
  if (std::optional<Value> attribute = find_attribute(value, name)) return *std::move(attribute);
  return find_item(value, name).value_or(Value::undefined(name));
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (std::optional<Value> item = find_item(value, key)) return *std::move(item);
  return find_attribute(value, key).value_or(Value::undefined(key));
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_string() && !value.is_indexed()) value.refuse("a list or string to slice");
  const Slice slice = resolve_slice(length_of(value), start, stop, step);
  if (value.is_string()) return Value::string(slice_text(value.as_text(), slice), value.kind());
  Values items;
  items.reserve(slice.count);
  for (int64_t i = 0; i < slice.count; ++i) items.push_back(value.items()[slice.first + i * slice.step]);
  return Value::sequence(std::move(items), value.kind());
}

Value iterate(const Value& value) {
  if (value.is(Kind::dict)) return view_of(value.as_dict(), Kind::dict_keys);
  if (value.has_items() && !value.is(Kind::generator)) return value;
  Values items;
  if (value.is(Kind::generator)) {
    items.assign(value.items().begin(), value.items().end());
    value.consume(items.size());
  } else if (value.is_string()) {
    for (const Character character : Characters(value.view()))
      items.push_back(Value::string(value.as_text().part(character.begin, character.end)));
  } else if (!value.is(Kind::undefined)) {
    value.refuse("something to loop over");
  }
  return Value::sequence(std::move(items));
}

Values values_in(const Value& value) {
  const Value list = iterate(value);
  spend(list.items().size());
  return {list.items().begin(), list.items().end()};
}

bool is_iterable(const Value& value) {
  return value.has_items() || value.is_string() || value.is(Kind::dict) || value.is(Kind::undefined);
}

int64_t length_of(const Value& value) {
  if (value.type_name() == "loop") return get_attribute(value, Value::string("length")).as_integer();
  if (!is_iterable(value) || value.is(Kind::generator)) value.refuse("something with a length");
  if (value.is_string()) return static_cast<int64_t>(value.as_text().length());
  if (value.is(Kind::dict)) return std::ssize(value.as_dict().entries());
  return value.is(Kind::undefined) ? 0 : std::ssize(value.items());
}

Value view_of(const Dict& dict, Kind kind) {
  Values items;
  for (const auto& [key, value] : dict.entries()) {
    items.push_back(kind == Kind::dict_items  ? Value::sequence({key, value}, Kind::tuple)
                    : kind == Kind::dict_keys ? key
                                              : value);
  }
  return Value::sequence(std::move(items), kind);
}

}  // namespace nybble::text::jinja
