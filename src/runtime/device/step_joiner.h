#pragma once

#include <span>

#include "compile/bound_step.h"
#include "gpu/backend.h"

namespace nybble::runtime {

// Lets neighbouring linear layers that read the same rows, and an RMS norm before them, share a launch or the
// conversion of those rows. What pays depends on the number of rows, so this follows binding and is no rewrite of the
// graph.
void join_steps(const gpu::GpuBackend& backend, const Plan& plan, size_t segment, std::span<BoundStep> steps);

}  // namespace nybble::runtime
