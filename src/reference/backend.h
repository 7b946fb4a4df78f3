#pragma once

#include "plan/backend.h"

namespace nybble::reference {

// The plainest correct version of every operation, for every dtype, summing in double precision on one thread.
// It is the tests' oracle, the constant folder, and the last resort for a step that no other backend runs.
const Backend& backend();

}  // namespace nybble::reference
