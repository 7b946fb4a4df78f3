#include "text/jinja/formatting.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/text.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace nybble::text::jinja {
namespace {

// How to write one value. A zero character is an option that was not given.
struct Field {
  Text fill{" "};
  char align = 0;  // One of <, >, ^, or = for fill between the sign and the digits.
  char sign = 0;
  char grouping = 0;
  int64_t width = 0;
  std::optional<int64_t> precision;
  char type = 0;
};

char take_one_of(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest.front()) == Text::kNowhere) return 0;
  const char taken = rest.front();
  rest.remove_prefix(1);
  return taken;
}

int64_t take_number(std::string_view& rest) {
  constexpr int64_t kLargest = 10'000;
  int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = number * 10 + (digit - '0');
    if (number > kLargest) fail("a format's width or precision above {} is not supported.", kLargest);
  }
  return number;
}

bool is_one_of(char type, std::string_view types) { return types.find(type) != Text::kNowhere; }

[[noreturn]] void refuse_format(std::string_view format) {
  fail("the format '{}' is not supported.", printable(format.substr(0, 20)));
}

std::string unsigned_digits(const Value& number, const Field& field) {
  const char type = field.type != 0 ? field.type : number.is_integer() ? 'd' : 0;
  if (is_one_of(type, "dxXob")) {
    const auto bits = static_cast<uint64_t>(number.as_integer());
    return fmt::format(fmt::runtime(std::string("{:") + type + "}"), number.as_integer() < 0 ? 0 - bits : bits);
  }
  const double size = std::abs(number.as_real());
  if (type == 0 && !field.precision) return repr_of(size);
  const auto precision = static_cast<int>(field.precision.value_or(6));
  spend(precision);
  if (type == '%') return fmt::format("{:.{}f}%", size * 100, precision);
  if (!is_one_of(type, "eEfFgG")) refuse_format(type == 0 ? "a precision without a type" : std::string(1, type));
  return fmt::format(fmt::runtime(std::string("{:.{}") + type + "}"), size, precision);
}

Text aligned(const Text& text, const Field& field, char usual_align) {
  const char align = field.align != 0 ? field.align : usual_align;
  if (align != '^') return pad(text, field.width, align == '<' ? Side::right : Side::left, field.fill);
  const int64_t with_left_half = (field.width + static_cast<int64_t>(text.length())) / 2;
  return pad(pad(text, with_left_half, Side::left, field.fill), field.width, Side::right, field.fill);
}

Text format_number(const Value& number, const Field& field) {
  std::string digits = unsigned_digits(number, field);
  if (field.grouping != 0) {
    for (size_t at = std::min(digits.find_first_not_of("0123456789"), digits.size()); at > 3; at -= 3)
      digits.insert(at - 3, 1, field.grouping);
  }
  Text result(std::signbit(number.as_real()) ? "-" : field.sign == '+' ? "+" : field.sign == ' ' ? " " : "");
  const int64_t width = field.align == '=' ? field.width - static_cast<int64_t>(result.size()) : 0;
  result.append(pad(Text(digits), width, Side::left, field.fill));
  return aligned(result, field, '>');
}

Text format_text(const Text& text, const Field& field) {
  return aligned(field.precision ? text.part(0, text.position_of(*field.precision)) : text, field, '<');
}

Text repr_text(const Value& value) {
  Text text;
  print_repr(text, value);
  return text;
}

// [flags][width][.precision]type
Text percent_field(std::string_view& rest, const Value& value) {
  Field field{.align = '>'};
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0")) {
    if (flag == '-') field.align = '<';
    if (flag == '0') zeros = true;
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
  }
  field.width = take_number(rest);
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take_one_of(rest, "srdixXoeEfFgG");
  if (field.type == 0) refuse_format("%" + std::string(rest.substr(0, 1)));
  if (is_one_of(field.type, "sr")) return format_text(field.type == 's' ? to_text(value) : repr_text(value), field);

  if (zeros && field.align == '>') {
    field.align = '=';
    field.fill = Text("0");
  }
  if (is_one_of(field.type, "dixXo") && field.precision) refuse_format("a precision for an integer");
  if (!is_one_of(field.type, "di")) return format_number(value, field);
  field.type = value.is_integer() ? 'd' : 'f';
  field.precision = 0;
  return format_number(value.is_integer() ? value : Value::real(std::trunc(value.as_real()) + 0.0), field);
}

// [[fill]align][sign][0][width][grouping][.precision][type]
Text brace_field(std::string_view specification, const Value& value) {
  if (specification.empty()) return to_text(value);
  std::string_view rest = specification;
  Field field;
  const size_t fill_size = character_at(rest, 0).end;
  const bool has_fill = fill_size < rest.size() && is_one_of(rest[fill_size], "<>^=");
  if (has_fill) {
    field.fill = Text(rest.substr(0, fill_size));
    rest.remove_prefix(fill_size);
  }
  field.align = take_one_of(rest, "<>^=");
  field.sign = take_one_of(rest, "+- ");
  if (take_one_of(rest, "0") != 0) {
    if (!has_fill) field.fill = Text("0");
    if (field.align == 0 && value.is_number()) field.align = '=';
  }
  field.width = take_number(rest);
  field.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take_one_of(rest, value.is_number() ? "dxXobeEfFgG%" : "s");
  if (!rest.empty()) refuse_format(specification);
  return value.is_number() ? format_number(value, field) : format_text(value.as_text(), field);
}

const Value& positional_value(std::span<const Value> values, size_t index) {
  if (index >= values.size()) fail("a format has more fields than values.");
  return values[index];
}

const Value& named_value(const Dict& values, std::string_view name) {
  if (name.find_first_of(".[") != Text::kNowhere) refuse_format(name);
  const Value* value = values.find(Value::string(name));
  if (value == nullptr) fail("a format needs a value for '{}'.", printable(name));
  return *value;
}

std::string_view take_until(std::string_view& rest, char closing) {
  const size_t end = rest.find(closing);
  if (end == Text::kNowhere) fail("a format lacks a '{}'.", closing);
  const std::string_view inside = rest.substr(0, end);
  spend_on_scan(end);
  rest.remove_prefix(end + 1);
  return inside;
}

// Copies the pattern up to the next of `marks`, which it takes and returns; 0 at the end.
char copy_until(Text& out, const Text& pattern, std::string_view& rest, std::string_view marks) {
  const size_t begin = pattern.size() - rest.size();
  const size_t plain = std::min(rest.find_first_of(marks), rest.size());
  spend(plain / 4);
  out.append(pattern, begin, begin + plain);
  rest.remove_prefix(plain);
  return take_one_of(rest, marks);
}

// Numbers need no escaping, and must stay numbers for their fields.
Value field_value(const Value& pattern, const Value& value) {
  return value.is_number() ? value : escaped_for(pattern, value);
}

}  // namespace

Value format_with_percent(const Value& pattern, const Value& values) {
  const Text& text = pattern.as_text();
  const std::span<const Value> positional = values.is(Kind::tuple) ? values.items() : std::span(&values, 1);
  Text out;
  size_t used = 0;
  for (std::string_view rest = pattern.view(); copy_until(out, text, rest, "%") != 0;) {
    if (take_one_of(rest, "%") != 0) {
      out.append("%", text.is_literal(text.size() - rest.size() - 1));
      continue;
    }
    const Value& value = take_one_of(rest, "(") != 0 ? named_value(values.as_dict(), take_until(rest, ')'))
                                                     : positional_value(positional, used++);
    out.append(percent_field(rest, field_value(pattern, value)));
  }
  const bool may_go_unused = values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (used < positional.size() && !may_go_unused) fail("a format has fewer fields than values.");
  return Value::string(std::move(out), pattern.kind());
}

Value format_with_braces(const Value& pattern, const Arguments& arguments) {
  const Text& text = pattern.as_text();
  Text out;
  size_t next = 0;
  std::string_view rest = pattern.view();
  while (const char brace = copy_until(out, text, rest, "{}")) {
    const size_t at = text.size() - rest.size() - 1;
    if (take_one_of(rest, {&brace, 1}) != 0) {
      out.append(text, at, at + 1);
      continue;
    }
    if (brace == '}') fail("a format has a single '}}'.");
    std::string_view field = take_until(rest, '}');
    const std::string_view name = field.substr(0, field.find_first_of("!:"));
    field.remove_prefix(name.size());
    const std::optional<uint64_t> index = name.empty() ? next++ : parse_unsigned(name);
    Value value = index ? positional_value(arguments.positional, *index) : named_value(arguments.named, name);
    if (field.starts_with("!r") || field.starts_with("!s")) {
      value = Value::string(field[1] == 'r' ? repr_text(value) : to_text(value));
      field.remove_prefix(2);
    }
    if (!field.empty() && take_one_of(field, ":") == 0) refuse_format(field);
    out.append(brace_field(field, field_value(pattern, value)));
  }
  return Value::string(std::move(out), pattern.kind());
}

}  // namespace nybble::text::jinja
