#pragma once

#include <cstdint>

namespace nybble::test {

// How often any thread has called operator new. Every tensor and arena does, for its shared owner.
int64_t allocation_count();

// The blocks from operator new that have not been deleted.
int64_t live_allocations();

}  // namespace nybble::test
