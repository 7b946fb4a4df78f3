#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "compile/bound_step.h"
#include "compile/device_schedule.h"

namespace nybble {

struct Placement {
  BufferId buffer = kAbsent;
  int64_t offset = 0;
};

// One segment at one set of sizes: its kernels, and where its buffers lie in its arena.
struct BoundSegment {
  std::vector<BoundStep> steps;  // Without those that write no element.
  std::vector<Placement> placements;
  int64_t arena_bytes = 0;           // On the host.
  int64_t port_bytes = 0;            // Of the plan's inputs and, for its last segment, its outputs.
  std::vector<Shape> output_shapes;  // Of the plan, for its last segment.
  DeviceSchedule device;

  int64_t all_arena_bytes() const { return arena_bytes + device.arena_bytes; }
};

// Throws, naming the node, if the sizes do not suit the model. `reconsider` may change the steps' kernels before
// their memory is planned.
using Reconsider = FunctionRef<void(std::span<BoundStep>)>;
BoundSegment bind_segment(const Plan& plan, size_t segment, std::span<const int64_t> symbols, Backends backends,
                          int threads, std::optional<Reconsider> reconsider = {});

// Its two halves, for a caller that gives the steps their kernels in between.
std::vector<BoundStep> pose_steps(const Plan& plan, size_t segment, std::span<const int64_t> symbols, Backends backends,
                                  int threads);
BoundSegment lay_out(const Plan& plan, size_t segment, std::span<const int64_t> symbols, std::vector<BoundStep> steps,
                     const ArenaRules& device_rules = {});

const Backend& backend_named(std::string_view name, Backends backends);

}  // namespace nybble
