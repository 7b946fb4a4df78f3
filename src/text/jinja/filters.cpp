// The filters of strings and numbers.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/characters.h"
#include "text/jinja/formatting.h"
#include "text/jinja/json_values.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace nybble::text::jinja {
namespace {

// The result of a filter that keeps markup as markup.
Value string_like(const Value& self, Text text) {
  return Value::string(std::move(text), self.is_string() ? self.kind() : Kind::string);
}

Text indentation_of(const Value& width) {
  return width.is_string() ? width.as_text() : repeat(Text(" "), width.as_integer());
}

template <Casing Wanted>
Value filter_case(const Value& self, const Given& /*given*/) {
  return string_like(self, change_case(to_text(self), Wanted));
}

Value filter_abs(const Value& self, const Given& /*given*/) {
  if (!self.is_integer()) return Value::real(std::abs(self.as_real()));
  return self.as_integer() < 0 ? negate(self) : Value::integer(self.as_integer());
}

Value filter_center(const Value& self, const Given& given) {
  return string_like(self, pad(to_text(self), given.integer_or(0, 80), Side::both, Text(" ")));
}

Value filter_default(const Value& self, const Given& given) {
  if (!self.is(Kind::undefined) && (self.is_true() || !given[1].is_true())) return self;
  return given.has(0) ? given[0] : Value::string("");
}

Value filter_escape(const Value& self, const Given& /*given*/) { return escape_html(self); }

std::optional<double> real_from(const Value& value) {
  value.require_defined();
  if (value.is_number()) return value.as_real();
  if (value.is(Kind::long_integer)) return parse_real(value.digits());
  return value.is_string() ? parse_real(value.view()) : std::nullopt;
}

Value filter_float(const Value& self, const Given& given) {
  const std::optional<double> real = real_from(self);
  return !real && given.has(0) ? given[0] : Value::real(real.value_or(0));
}

Value filter_int(const Value& self, const Given& given) {
  if (self.is(Kind::long_integer)) return self;
  if (self.is_integer()) return Value::integer(self.as_integer());
  if (self.is_string()) {
    if (const auto integer = parse_integer(self.view(), given.integer_or(1, 10))) return Value::integer(*integer);
  }
  const std::optional<double> real = real_from(self);
  if (!real || !std::isfinite(*real)) return given.has(0) ? given[0] : Value::integer(0);
  if (std::abs(*real) >= 0x1p63) return Value::string(Text(fmt::format("{:.0f}", *real)), Kind::long_integer);
  return Value::integer(static_cast<int64_t>(*real));
}

Value filter_format(const Value& self, const Given& given) {
  const auto& [positional, named] = given.all();
  if (!positional.empty() && !named.entries().empty()) fail("'format' takes values or named values, but not both.");
  const Value values = named.entries().empty() ? Value::sequence(positional, Kind::tuple) : Value::dict(named);
  return format_with_percent(to_string(self), values);
}

Value filter_indent(const Value& self, const Given& given) {
  const Text indentation = given.has(0) ? indentation_of(given[0]) : Text("    ");
  Text ended = self.as_text();
  ended.append("\n");
  const Values lines = split_lines(ended, /*keep_ends=*/false);
  Text result;
  for (const Value& line : lines) {
    const bool is_first = &line == lines.data();
    if (!is_first) result.append("\n");
    if (is_first ? given[1].is_true() : line.is_true() || given[2].is_true()) result.append(indentation);
    result.append(line.as_text());
  }
  return string_like(self, std::move(result));
}

Value filter_replace(const Value& self, const Given& given) {
  return Value::string(replace(to_text(self), to_text(given[0]), to_text(given[1]), given.integer_or(2, -1)));
}

Value filter_round(const Value& self, const Given& given) {
  const auto digits = static_cast<int>(std::clamp<int64_t>(given.integer_or(0, 0), -308, 308));
  const std::string_view method = given.has(1) ? given[1].view() : "common";
  const double real = self.as_real();
  const double scale = std::pow(10.0, digits);
  if (method == "ceil") return Value::real(std::ceil(real * scale) / scale + 0.0);
  if (method == "floor") return Value::real(std::floor(real * scale) / scale + 0.0);
  if (method != "common") fail("'round' has no method '{}'.", printable(method));
  if (digits >= 0 && self.is_integer()) return Value::integer(self.as_integer());
  // Printing rounds the exact value, where scaling would round twice: 2.675 gives 2.67.
  if (digits >= 0) return Value::real(parse_real(fmt::format("{:.{}f}", real, digits)).value());
  const double unit = std::pow(10.0, -digits);
  const Value rounded = Value::real(std::nearbyint(real / unit) * unit);
  return self.is_integer() ? run_builtin(filter_named("int"), rounded, {}) : rounded;
}

// transformers' own, which is json.dumps and escapes no HTML.
Value filter_tojson(const Value& self, const Given& given) {
  JsonStyle style{.ensure_ascii = given[0].is_true(), .sort_keys = given[3].is_true()};
  if (!given[1].is(Kind::none)) style.indent = indentation_of(given[1]);
  style.item_separator = Text(style.indent ? "," : ", ");
  style.key_separator = Text(": ");
  if (!given[2].is(Kind::none)) {
    const Values separators = values_in(given[2]);
    if (separators.size() != 2) fail("'tojson' needs two separators.");
    style.item_separator = separators[0].as_text();
    style.key_separator = separators[1].as_text();
  }
  return Value::string(write_json(self, style));
}

Value filter_trim(const Value& self, const Given& given) {
  return string_like(self, strip(to_string(self).as_text(), Side::both, given[0]));
}

Value filter_truncate(const Value& self, const Given& given) {
  const int64_t length = given.integer_or(0, 255);
  const Text end = given.has(2) ? given[2].as_text() : Text("...");
  if (std::cmp_less(length, end.length())) fail("'truncate' is given a length below that of its ending.");
  if (length_of(self) - length <= given.integer_or(3, 5)) return self;
  Text kept = self.as_text().part(0, self.as_text().position_of(length - end.length()));
  if (!given[1].is_true()) kept = kept.part(0, find_last(kept.view(), " "));
  kept.append(end);
  return string_like(self, std::move(kept));
}

Value filter_wordcount(const Value& self, const Given& /*given*/) {
  const Text text = to_text(self);
  int64_t words = 0;
  bool was_in_word = false;
  for (const Character character : Characters(text.view())) {
    const bool is_in_word = is_alphanumeric(character.code) || character.code == '_';
    if (is_in_word && !was_in_word) ++words;
    was_in_word = is_in_word;
  }
  return Value::integer(words);
}

constexpr Builtin kFilters[] = {
    {"abs", "", filter_abs},
    {"capitalize", "", filter_case<Casing::capitalize>},
    {"center", "width?", filter_center},
    {"d", "default_value? boolean?", filter_default},
    {"default", "default_value? boolean?", filter_default},
    {"e", "", filter_escape},
    {"escape", "", filter_escape},
    {"float", "default?", filter_float},
    {"forceescape", "", [](const Value& self, const Given&) { return escape_html(Value::string(to_text(self))); }},
    {"format", "*", filter_format},
    {"indent", "width? first? blank?", filter_indent},
    {"int", "default? base?", filter_int},
    {"lower", "", filter_case<Casing::lower>},
    {"replace", "old new count?", filter_replace},
    {"round", "precision? method?", filter_round},
    {"safe", "", [](const Value& self, const Given&) { return Value::string(to_text(self), Kind::markup); }},
    {"string", "", [](const Value& self, const Given&) { return to_string(self); }},
    {"title", "", filter_case<Casing::jinja_title>},
    {"tojson", "ensure_ascii? indent? separators? sort_keys?", filter_tojson},
    {"trim", "chars?", filter_trim},
    {"truncate", "length? killwords? end? leeway?", filter_truncate},
    {"upper", "", filter_case<Casing::upper>},
    {"wordcount", "", filter_wordcount},
};

}  // namespace

const Builtin& filter_named(std::string_view name) {
  const Builtin* filter = find_builtin(kFilters, name);
  if (filter == nullptr) filter = find_builtin(sequence_filters(), name);
  if (filter == nullptr) fail("the filter '{}' is not supported.", printable(name));
  return *filter;
}

}  // namespace nybble::text::jinja
