// Python's two ways to fill in a pattern.
#pragma once

#include "text/jinja/value.h"

namespace nybble::text::jinja {

// `pattern % values`.
Value format_with_percent(const Value& pattern, const Value& values);
// `pattern.format(arguments)`.
Value format_with_braces(const Value& pattern, const Arguments& arguments);

}  // namespace nybble::text::jinja
