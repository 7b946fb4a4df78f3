// Checks on the tensors that a caller gives to a run. They allocate only to report an error.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "plan/plan.h"

namespace nybble::runtime {

// Each must name a port, once. `role` is "input" or "output".
void check_names(std::span<const NamedTensor> tensors, const std::vector<PlanPort>& ports, std::string_view role);

// The tensor for `ports[index]`, which must be there, of its type, and aligned.
const Tensor& checked_input(std::span<const NamedTensor> inputs, const std::vector<PlanPort>& ports, size_t index);

// `output`, one of `outputs`, must suit the port and the result's shape, and overlap nothing.
void check_output(const NamedTensor& output, const PlanPort& port, const Shape& shape,
                  std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);

}  // namespace nybble::runtime
