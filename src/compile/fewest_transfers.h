#pragma once

#include <span>
#include <vector>

#include "compile/bound_step.h"

namespace nybble {

enum class Side : uint8_t { host, device, either };

// Puts each step that may run on either side where the fewest values then cross between the two, counting a large value
// as several. A tie goes to the device. The steps need no kernels yet.
void choose_sides(const Plan& plan, size_t segment, std::span<const BoundStep> steps, std::span<Side> sides);

}  // namespace nybble
