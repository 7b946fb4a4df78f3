// What a schema says of strings and numbers.
#pragma once

#include <optional>

#include "grammar/numbers.h"
#include "grammar/schema_reader.h"

namespace nybble::grammar {

// By its patterns and formats, if it has any. Lengths are not counted here.
std::optional<CharAutomaton> string_shapes(const Alternative& schema, Budget& budget);

NumberRules number_rules(const Alternative& schema);

// The values of its enum or const that its other keywords allow too. Nothing if it has neither.
std::optional<std::vector<const JsonTree*>> allowed_constants(const Alternative& schema, Budget& budget);

}  // namespace nybble::grammar
