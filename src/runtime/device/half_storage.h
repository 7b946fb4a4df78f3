#pragma once

#include <span>

#include "compile/bound_step.h"

namespace nybble::runtime {

// For Precision::low: gives fp16 to the operands that never leave the device and whose values can be trusted to stay in
// its range. `is_on_device` has an entry for each step.
void store_as_halves(const Plan& plan, size_t segment, std::span<BoundStep> steps,
                     const std::vector<bool>& is_on_device);

}  // namespace nybble::runtime
