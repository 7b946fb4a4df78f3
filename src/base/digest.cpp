#include "base/digest.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "base/mapped_file.h"
#include "base/shape.h"
#include "base/thread_pool.h"

namespace nybble {

std::string Digest::text() const { return fmt::format("{:016x}{:016x}", high, low); }

Digest digest_of(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Digest digest_in_pieces(std::span<const std::byte> bytes, int threads, MappedPages pages) {
  // Enough to fill the memory's bandwidth. Each holds a piece resident.
  constexpr int kMostHashingThreads = 8;
  std::vector<Digest> digests(divide_up(std::ssize(bytes), kDigestPiece));
  parallel_for(std::min(threads, kMostHashingThreads), std::ssize(digests), [&](int64_t index, int) {
    const int64_t first = index * kDigestPiece;
    const auto piece = bytes.subspan(first, std::min(kDigestPiece, std::ssize(bytes) - first));
    digests[index] = digest_of(piece);
    if (pages == MappedPages::release) release_mapped_pages(piece);
  });
  return digest_of(std::as_bytes(std::span(digests)));
}

}  // namespace nybble
