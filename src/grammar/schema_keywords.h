#pragma once

#include "grammar/json_tree.h"

namespace nybble::grammar {

// Throws for a keyword of this object that is not supported, or has the wrong type. It does not look into subschemas.
void check_keywords(const JsonTree& schema, bool ignores_unknown);

}  // namespace nybble::grammar
