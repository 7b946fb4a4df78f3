#pragma once

#include <vector>

#include "compile/bound_step.h"

namespace nybble {

// Makes one launch of neighbouring steps that their backend runs faster together, where nothing else uses what each
// hands to the next. Those values then need no memory.
void join_steps(const Plan& plan, size_t segment, std::vector<BoundStep>& steps);

}  // namespace nybble
