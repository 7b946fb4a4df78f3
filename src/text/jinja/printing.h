// Python's str() and repr(), and numbers to and from text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace nybble::text::jinja {

void print(Text& out, const Value& value);
void print_repr(Text& out, const Value& value);
Text to_text(const Value& value);
// A string stays as it is, markup included.
Value to_string(const Value& value);

// The fewest digits that read back exactly: 1.0, 1e-07, 1e+16.
std::string repr_of(double real);

// As int() and float() do: with a sign, underscores and outer spaces. Base 0 takes the base from a prefix such as 0x.
std::optional<int64_t> parse_integer(std::string_view text, int64_t base = 10);
std::optional<double> parse_real(std::string_view text);

}  // namespace nybble::text::jinja
