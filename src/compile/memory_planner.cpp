#include "compile/memory_planner.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "base/shape.h"

namespace nybble {

int64_t plan_memory(std::span<Lifetime> blocks, const ArenaRules& rules) {
  std::vector<Lifetime*> by_size;
  int32_t steps = 0;
  for (Lifetime& block : blocks) {
    if (block.bytes > 0) by_size.push_back(&block);
    steps = std::max(steps, block.last_step + 1);
  }
  std::ranges::stable_sort(by_size, std::greater(), &Lifetime::bytes);

  // Looking only at the steps of a block's own life keeps the time near linear in the length of the plan.
  std::vector<std::vector<const Lifetime*>> alive_at(steps);
  std::vector<const Lifetime*> neighbours;
  int64_t arena_bytes = 0;
  for (Lifetime* block : by_size) {
    neighbours.clear();
    for (int32_t step = block->first_step; step <= block->last_step; ++step) {
      for (const Lifetime* other : alive_at[step]) {
        if (step == std::max(block->first_step, other->first_step)) neighbours.push_back(other);
      }
      alive_at[step].push_back(block);
    }
    std::ranges::sort(neighbours, {}, &Lifetime::offset);
    block->offset = 0;
    for (const Lifetime* other : neighbours) {
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, round_up(other->offset + other->bytes, rules.alignment));
      const int64_t left_in_buffer = rules.buffer_bytes - block->offset % rules.buffer_bytes;
      if (block->bytes > left_in_buffer) block->offset += left_in_buffer;
    }
    arena_bytes = std::max(arena_bytes, block->offset + block->bytes);
  }
  return arena_bytes;
}

}  // namespace nybble
