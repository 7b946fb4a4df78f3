// Python's string algorithms. Each byte of a result is literal if the byte that it came from is.
#pragma once

#include <cstdint>
#include <string>

#include "base/function_ref.h"
#include "text/jinja/value.h"

namespace nybble::text::jinja {

enum class Side : uint8_t { left, right, both };

// Removes the characters in the string `characters`, or white space if that is none.
Text strip(const Text& text, Side side, const Value& characters = {});

// Cuts at most `limit` times if that is not negative, starting from one side. A separator of none is any white space.
Values split(const Text& text, const Value& separator, int64_t limit, Side from);
Values split_lines(const Text& text, bool keep_ends);
Text join(std::span<const Value> items, const Text& separator);

Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t limit);
Text repeat(const Text& text, int64_t times);
// `side` is where the fill goes.
Text pad(const Text& text, int64_t width, Side side, const Text& fill);

enum class Casing : uint8_t {
  lower,
  upper,
  capitalize,
  python_title,  // A word starts after anything but a cased letter: "They'Re".
  jinja_title,   // A word starts after a space, a hyphen or an opening bracket.
};

Text change_case(const Text& text, Casing casing);

// `escape` gives a character's replacement, or an empty string to keep it.
void append_escaped(Text& out, const Text& text, FunctionRef<std::string(char32_t)> escape);
// Gives markup, and leaves alone what is markup already.
Value escape_html(const Value& value);
// What `value` becomes when it is put into the string `host`: markup escapes it.
inline Value escaped_for(const Value& host, const Value& value) {
  return host.is(Kind::markup) ? escape_html(value) : value;
}

}  // namespace nybble::text::jinja
