#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace nybble {

constexpr int kMostThreads = 256;

// Runs one task. `slot` is below both the thread count and the task count, and no two tasks of a call run in the same
// slot at once, so it can index per-thread scratch memory.
using TaskBody = FunctionRef<void(int64_t task, int slot)>;

// Runs tasks 0 to `tasks` - 1 on the calling thread and up to `threads` - 1 workers, and
// rethrows the first exception of any. It allocates only to start a worker. No task starts once the caller's
// Cancellation is cancelled.
//
// Each thread starts on its own run of neighbouring tasks, then takes from the others'. Calls may be concurrent or
// nested: each gets a team of its own while cores are left, and otherwise runs alone. Idle workers spin briefly and
// then sleep. The child of a `fork` starts workers of its own.
void parallel_for(int threads, int64_t tasks, TaskBody body);

}  // namespace nybble
