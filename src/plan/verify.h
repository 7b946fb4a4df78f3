#pragma once

#include "plan/backend.h"

namespace nybble {

// Throws unless every step suits its operation, its buffers and its backend, and reads only what has been written.
// Sizes that depend on symbols are compared as formulas and at the symbols' typical values.
void verify(const Program& program, Backends backends);

}  // namespace nybble
