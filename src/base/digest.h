// 128-bit XXH3 hashes. They tell accidents apart, and are no defence against a forger.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace nybble {

struct Digest {
  uint64_t low = 0;
  uint64_t high = 0;

  // 32 hexadecimal digits.
  std::string text() const;
  bool operator==(const Digest&) const = default;
};

Digest digest_of(std::span<const std::byte> bytes);
inline Digest digest_of(std::string_view text) { return digest_of(std::as_bytes(std::span(text))); }

// A long text is hashed in pieces of one huge page, so that threads can share the work.
constexpr int64_t kDigestPiece = 2 << 20;

enum class MappedPages : uint8_t { keep, release };

// The digest of the pieces' digests.
Digest digest_in_pieces(std::span<const std::byte> bytes, int threads, MappedPages pages);

}  // namespace nybble
