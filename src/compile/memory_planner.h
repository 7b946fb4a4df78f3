#pragma once

#include <cstdint>
#include <span>

namespace nybble {

// Memory that is needed from one step to another, both included.
struct Lifetime {
  int64_t bytes = 0;
  int32_t first_step = 0;
  int32_t last_step = 0;
  int64_t offset = 0;
};

// Sets aligned offsets so that no two blocks that are alive together overlap, and returns the size of the arena.
// The largest blocks are placed first, each at the lowest offset where it fits.
int64_t plan_memory(std::span<Lifetime> blocks);

}  // namespace nybble
