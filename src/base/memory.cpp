#include "base/memory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <optional>
#include <string>

#include "base/error.h"

namespace nybble {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallestMappedBlock = SIZE_MAX;  // The sanitizer guards only the heap.
#else
constexpr size_t kSmallestMappedBlock = size_t{256} << 10;
#endif

[[noreturn]] void out_of_memory(size_t bytes) {
  fail("cannot allocate {} bytes. Free some memory, or use a smaller batch or fewer --bits.", bytes);
}

std::shared_ptr<std::byte> map_pages(size_t bytes) {
  // The slack lets the block start on a huge page. It is never touched, so it takes no memory.
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  const size_t length = bytes + slack;
  void* const mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) out_of_memory(bytes);
  auto* start = static_cast<std::byte*>(mapping);
  if (slack != 0) {
    start += -reinterpret_cast<uintptr_t>(start) % kHugePage;
#ifdef MADV_HUGEPAGE
    madvise(start, bytes, MADV_HUGEPAGE);
#endif
  }
  return {start, [mapping, length](std::byte*) { munmap(mapping, length); }};
}

std::optional<size_t> status_bytes(std::string_view label) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) return std::stoull(line.substr(label.size())) * 1024;
  }
  return std::nullopt;
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  if (bytes >= kSmallestMappedBlock) return map_pages(bytes);
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes == 0 ? 1 : bytes) != 0) out_of_memory(bytes);
  std::memset(memory, 0, bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

void discard_pages(std::span<const std::byte> bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t before_page = -reinterpret_cast<uintptr_t>(bytes.data()) % page;
  if (bytes.size() < before_page + page) return;
  madvise(const_cast<std::byte*>(bytes.data()) + before_page, (bytes.size() - before_page) / page * page,
          MADV_DONTNEED);
}

size_t peak_resident_bytes() {
  // On Linux getrusage starts from the parent's peak, so it is only the fallback.
  if (const std::optional<size_t> bytes = status_bytes("VmHWM:")) return *bytes;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return static_cast<size_t>(usage.ru_maxrss) * 1024;
#endif
}

size_t resident_bytes() { return status_bytes("VmRSS:").value_or(peak_resident_bytes()); }

}  // namespace nybble
