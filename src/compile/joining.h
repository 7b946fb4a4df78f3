#pragma once

#include <vector>

#include "compile/bound_step.h"

namespace nybble {

// Makes one launch of each two neighbouring steps that their backend runs faster together, where nothing else uses what
// the first hands to the second. That value then needs no memory.
void join_steps(const Plan& plan, size_t segment, std::vector<BoundStep>& steps);

}  // namespace nybble
