#pragma once

#include <cstdint>

namespace nybble::test {

// How often any thread has called operator new. Every tensor and arena does, for its shared owner.
int64_t allocation_count();

// The blocks from operator new that have not been deleted.
int64_t live_allocations();

// Lets `count` more allocations succeed, of any kind, and fails the one after. A negative count fails none.
void fail_allocation_after(int64_t count);
// Whether that one has been reached. After this, none fails.
bool stop_failing_allocations();

}  // namespace nybble::test
