#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "plan/backend.h"

namespace nybble {

struct BoundStep {
  const Step* step = nullptr;
  Problem problem;
  BoundKernel kernel;
  int64_t scratch_offset = 0;
  std::optional<Variant> tuned;  // If a measurement chose the kernel.
  // The model may take it back to make room.
  std::weak_ptr<const std::byte> weights_copy;
};

struct Placement {
  BufferId buffer = kAbsent;
  int64_t offset = 0;
};

// One segment at one set of sizes: its kernels, and where its buffers lie in its arena.
struct BoundSegment {
  std::vector<BoundStep> steps;  // Without those that write no element.
  std::vector<Placement> placements;
  int64_t arena_bytes = 0;
  int64_t port_bytes = 0;            // Of the plan's inputs and, for its last segment, its outputs.
  std::vector<Shape> output_shapes;  // Of the plan, for its last segment.
};

// Throws, naming the node, if the sizes do not suit the model. `reconsider` may change the steps' kernels before
// their memory is planned.
using Reconsider = FunctionRef<void(std::span<BoundStep>)>;
BoundSegment bind_segment(const Plan& plan, size_t segment, std::span<const int64_t> symbols, Backends backends,
                          int threads, std::optional<Reconsider> reconsider = {});

const Backend& backend_named(std::string_view name, Backends backends);

}  // namespace nybble
