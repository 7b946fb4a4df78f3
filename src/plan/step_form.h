#pragma once

#include "plan/plan.h"

namespace nybble {

// Whether a step has the inputs that its operation needs, and whether the operation's axes lie within them. Shape
// inference and the kernels take this for granted.
bool is_well_formed(const Step& step);

}  // namespace nybble
