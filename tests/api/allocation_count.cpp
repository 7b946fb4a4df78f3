// The replacements call malloc and free, so the sanitizers still guard every block.
#include "api/allocation_count.h"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> deletions = 0;
std::atomic<int64_t> until_failure = -1;

bool must_fail() { return until_failure-- == 0; }

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  if (must_fail()) return nullptr;
  ++allocations;
  return std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  if (memory != nullptr) ++deletions;
  std::free(memory);
}

void operator delete(void* memory, size_t /*bytes*/) noexcept { operator delete(memory); }

// The linker's --wrap sends the library's calls here.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void* __real_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset);
int __real_posix_memalign(void** memory, size_t alignment, size_t bytes);

void* __wrap_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  if (!must_fail()) return __real_mmap(address, bytes, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

int __wrap_posix_memalign(void** memory, size_t alignment, size_t bytes) {
  return must_fail() ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}
}
// NOLINTEND(readability-identifier-naming)

namespace nybble::test {

int64_t allocation_count() { return allocations; }
int64_t live_allocations() { return allocations - deletions; }
void fail_allocation_after(int64_t count) { until_failure = count; }
bool stop_failing_allocations() { return until_failure.exchange(-1) < 0; }

}  // namespace nybble::test
