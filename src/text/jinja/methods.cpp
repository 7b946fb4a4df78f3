// The methods of strings, lists and dicts.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace nybble::text::jinja {
namespace {

// The bytes that a method's optional start and end, its second and third arguments, select.
struct Window {
  std::string_view bytes;
  size_t begin;
};

std::optional<Window> window_of(const Value& self, const Given& given) {
  const int64_t length = length_of(self);
  const auto from_front = [&](int64_t index) { return index < 0 ? std::max<int64_t>(index + length, 0) : index; };
  const int64_t start = from_front(given.integer_or(1, 0));
  const int64_t end = std::min(from_front(given.integer_or(2, length)), length);
  if (start > end) return std::nullopt;
  const size_t begin = self.as_text().position_of(start);
  return Window{self.view().substr(begin, self.as_text().position_of(end) - begin), begin};
}

bool has_affix(std::string_view text, std::string_view affix, Side side) {
  spend_on_copy(affix.size());
  return side == Side::left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side At>
Value string_has_affix(const Value& self, const Given& given) {
  const std::optional<Window> window = window_of(self, given);
  const std::span<const Value> affixes = given[0].is(Kind::tuple) ? given[0].items() : std::span(&given[0], 1);
  const auto matches = [&](const Value& affix) { return window && has_affix(window->bytes, affix.view(), At); };
  return Value::boolean(std::any_of(affixes.begin(), affixes.end(), matches));
}

template <Side At>
Value string_remove_affix(const Value& self, const Given& given) {
  if (!has_affix(self.view(), given[0].view(), At)) return self;
  const Text& text = self.as_text();
  const size_t size = given[0].view().size();
  return Value::string(At == Side::left ? text.part(size) : text.part(0, text.size() - size), self.kind());
}

template <Side From>
Value string_find(const Value& self, const Given& given) {
  const std::string_view part = given[0].view();
  const std::optional<Window> window = window_of(self, given);
  if (!window) return Value::integer(-1);
  const size_t at = From == Side::left ? find_first(window->bytes, part) : find_last(window->bytes, part);
  return Value::integer(at == Text::kNowhere ? -1 : static_cast<int64_t>(self.as_text().index_of(window->begin + at)));
}

template <Side From>
Value string_index(const Value& self, const Given& given) {
  Value index = string_find<From>(self, given);
  if (index.as_integer() < 0) fail("'index' does not find its argument in the string.");
  return index;
}

Value string_count(const Value& self, const Given& given) {
  const std::optional<Window> window = window_of(self, given);
  if (!window) return Value::integer(0);
  const Text text(window->bytes);
  if (given[0].view().empty()) return Value::integer(static_cast<int64_t>(text.length()) + 1);
  return Value::integer(std::ssize(split(text, given[0], -1, Side::left)) - 1);
}

template <Side At>
Value string_strip(const Value& self, const Given& given) {
  return Value::string(strip(self.as_text(), At, given[0]), self.kind());
}

// The parts of markup are markup.
Value parts_of(const Value& self, Values parts, Kind container = Kind::list) {
  if (self.is(Kind::markup)) {
    for (Value& part : parts) part = Value::string(part.as_text(), Kind::markup);
  }
  return Value::sequence(std::move(parts), container);
}

template <Side From>
Value string_split(const Value& self, const Given& given) {
  return parts_of(self, split(self.as_text(), given[0], given.integer_or(1, -1), From));
}

Value string_splitlines(const Value& self, const Given& given) {
  return parts_of(self, split_lines(self.as_text(), given[0].is_true()));
}

template <Side From>
Value string_partition(const Value& self, const Given& given) {
  const Text& text = self.as_text();
  const std::string_view separator = given[0].view();
  if (separator.empty()) fail("a string is partitioned at an empty separator.");
  const size_t at = From == Side::left ? find_first(text.view(), separator) : find_last(text.view(), separator);
  const size_t begin = at != Text::kNowhere ? at : From == Side::left ? text.size() : 0;
  const size_t end = at != Text::kNowhere ? at + separator.size() : begin;
  return parts_of(
      self, {Value::string(text.part(0, begin)), Value::string(text.part(begin, end)), Value::string(text.part(end))},
      Kind::tuple);
}

Value string_join(const Value& self, const Given& given) {
  Values items = values_in(given[0]);
  for (Value& item : items) {
    item = escaped_for(self, item);
    if (!item.is_string()) item.refuse("strings to join");
  }
  return Value::string(join(items, self.as_text()), self.kind());
}

Value string_replace(const Value& self, const Given& given) {
  const Value new_part = escaped_for(self, given[1]);
  Text result = replace(self.as_text(), given[0].as_text(), new_part.as_text(), given.integer_or(2, -1));
  return Value::string(std::move(result), self.kind());
}

Value string_format(const Value& self, const Given& given) { return format_with_braces(self, given.all()); }

template <Casing Wanted>
Value string_case(const Value& self, const Given& /*given*/) {
  return Value::string(change_case(self.as_text(), Wanted), self.kind());
}

template <Side Fill>
Value string_pad(const Value& self, const Given& given) {
  const Text fill = given.has(1) ? given[1].as_text() : Text(" ");
  return Value::string(pad(self.as_text(), given[0].as_integer(), Fill, fill), self.kind());
}

Value string_zfill(const Value& self, const Given& given) {
  const int sign = self.view().starts_with('-') || self.view().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(given[0].as_integer(), 0) - sign;
  Text filled = self.as_text().part(0, sign);
  filled.append(pad(self.as_text().part(sign), width, Side::left, Text("0")));
  return Value::string(std::move(filled), self.kind());
}

int64_t count_where(const Value& string, bool (*matches)(char32_t)) {
  int64_t count = 0;
  for (const Character character : Characters(string.view())) count += matches(character.code) ? 1 : 0;
  return count;
}

template <bool (*Matches)(char32_t)>
Value string_is_all(const Value& self, const Given& /*given*/) {
  return Value::boolean(self.is_true() && count_where(self, Matches) == length_of(self));
}

template <bool (*Matches)(char32_t)>
Value string_is_in_case(const Value& self, const Given& /*given*/) {
  const int64_t cased = count_where(self, is_cased);
  return Value::boolean(cased > 0 && count_where(self, Matches) == cased);
}

Value string_isascii(const Value& self, const Given& /*given*/) {
  return Value::boolean(self.as_text().length() == self.as_text().size());
}

Value list_count(const Value& self, const Given& given) {
  const auto matches = [&](const Value& item) { return equal(item, given[0]); };
  return Value::integer(std::count_if(self.items().begin(), self.items().end(), matches));
}

Value list_index(const Value& self, const Given& given) {
  const std::span<const Value> items = self.items();
  const auto found = std::find_if(items.begin(), items.end(), [&](const Value& item) { return equal(item, given[0]); });
  if (found == items.end()) fail("'index' does not find its argument in the list.");
  return Value::integer(found - items.begin());
}

Value dict_get(const Value& self, const Given& given) {
  const Value* found = self.as_dict().find(given[0]);
  return found == nullptr ? given[1] : *found;
}

template <Kind View>
Value dict_view(const Value& self, const Given& /*given*/) {
  return view_of(self.as_dict(), View);
}

Value copy_of(const Value& self, const Given& /*given*/) { return self; }

constexpr Builtin kStringMethods[] = {
    {"capitalize", "", string_case<Casing::capitalize>},
    {"center", "width fillchar?", string_pad<Side::both>},
    {"count", "sub start? end?", string_count},
    {"endswith", "suffix start? end?", string_has_affix<Side::right>},
    {"find", "sub start? end?", string_find<Side::left>},
    {"format", "*", string_format},
    {"index", "sub start? end?", string_index<Side::left>},
    {"isalnum", "", string_is_all<is_alphanumeric>},
    {"isalpha", "", string_is_all<is_letter>},
    {"isascii", "", string_isascii},
    {"isdecimal", "", string_is_all<is_digit>},
    {"isdigit", "", string_is_all<is_digit>},
    {"islower", "", string_is_in_case<is_lower>},
    {"isspace", "", string_is_all<is_space>},
    {"isupper", "", string_is_in_case<is_upper>},
    {"join", "iterable", string_join},
    {"ljust", "width fillchar?", string_pad<Side::right>},
    {"lower", "", string_case<Casing::lower>},
    {"lstrip", "chars?", string_strip<Side::left>},
    {"partition", "sep", string_partition<Side::left>},
    {"removeprefix", "prefix", string_remove_affix<Side::left>},
    {"removesuffix", "suffix", string_remove_affix<Side::right>},
    {"replace", "old new count?", string_replace},
    {"rfind", "sub start? end?", string_find<Side::right>},
    {"rindex", "sub start? end?", string_index<Side::right>},
    {"rjust", "width fillchar?", string_pad<Side::left>},
    {"rpartition", "sep", string_partition<Side::right>},
    {"rsplit", "sep? maxsplit?", string_split<Side::right>},
    {"rstrip", "chars?", string_strip<Side::right>},
    {"split", "sep? maxsplit?", string_split<Side::left>},
    {"splitlines", "keepends?", string_splitlines},
    {"startswith", "prefix start? end?", string_has_affix<Side::left>},
    {"strip", "chars?", string_strip<Side::both>},
    {"title", "", string_case<Casing::python_title>},
    {"upper", "", string_case<Casing::upper>},
    {"zfill", "width", string_zfill},
};

constexpr Builtin kListMethods[] = {
    {"copy", "", copy_of},
    {"count", "value", list_count},
    {"index", "value", list_index},
};

constexpr Builtin kDictMethods[] = {
    {"copy", "", copy_of},
    {"get", "key default?", dict_get},
    {"items", "", dict_view<Kind::dict_items>},
    {"keys", "", dict_view<Kind::dict_keys>},
    {"values", "", dict_view<Kind::dict_values>},
};

// The sandbox makes these undefined, even where a dict has a key of the same name.
constexpr std::string_view kDictChangers[] = {"clear", "pop", "popitem", "setdefault", "update"};

}  // namespace

std::optional<Value> find_method(const Value& self, std::string_view name) {
  const Builtin* method = nullptr;
  if (self.is_string()) {
    method = find_builtin(kStringMethods, name);
  } else if (self.is_indexed()) {
    method = find_builtin(kListMethods, name);
  } else if (self.is(Kind::dict)) {
    if (std::find(std::begin(kDictChangers), std::end(kDictChangers), name) != std::end(kDictChangers))
      return Value::undefined(Value::string(name));
    method = find_builtin(kDictMethods, name);
  }
  return method == nullptr ? std::nullopt : std::optional(bind_builtin(*method, self));
}

}  // namespace nybble::text::jinja
