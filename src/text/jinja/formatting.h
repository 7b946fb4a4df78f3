// Python's two ways to fill in a pattern.
#pragma once

#include "text/jinja/value.h"

namespace nybble::text::jinja {

// `pattern % values`.
Text format_with_percent(const Text& pattern, const Value& values);
// `pattern.format(arguments)`.
Text format_with_braces(const Text& pattern, const Arguments& arguments);

}  // namespace nybble::text::jinja
