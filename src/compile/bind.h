#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/backend.h"

namespace nybble {

struct BoundStep {
  const Step* step = nullptr;
  Problem problem;
  BoundKernel kernel;
  int64_t scratch_offset = 0;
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
  std::vector<Shape> output_shapes;  // Of the plan, for its last segment.
};

// Throws, naming the node, if the sizes do not suit the model.
BoundSegment bind_segment(const Plan& plan, size_t segment, std::span<const int64_t> symbols, Backends backends,
                          int threads);

}  // namespace nybble
