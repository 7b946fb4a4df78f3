#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace nybble {

// A cache line, and the widest vector.
constexpr int64_t kAlignment = 64;

// Zeroed memory aligned to kAlignment. Large blocks come straight from the system, on huge pages where it has them,
// and go back to it when freed. Throws an Error when there is not enough.
std::shared_ptr<std::byte> allocate(size_t bytes);

// Gives the whole pages within `bytes`, which came from `allocate`, back to the system. Their contents are lost.
void discard_pages(std::span<const std::byte> bytes);

// The most memory that this process has had resident.
size_t peak_resident_bytes();
// What it has now; the peak, where the system does not say.
size_t resident_bytes();

}  // namespace nybble
