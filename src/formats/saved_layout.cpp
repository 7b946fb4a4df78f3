#include "formats/saved_layout.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>

#include "base/mapped_file.h"

namespace nybble::saved {

uint32_t checksum(std::span<const std::byte> bytes, uint32_t so_far) {
  constexpr size_t kPiece = size_t{4} << 20;
  while (!bytes.empty()) {
    const std::span<const std::byte> piece = bytes.first(std::min(kPiece, bytes.size()));
    so_far = crc32_z(so_far, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    release_mapped_pages(piece);
    bytes = bytes.subspan(piece.size());
  }
  return so_far;
}

std::string checksum_text(uint32_t checksum) { return fmt::format("{:08x}", checksum); }

std::string header_checksum(std::string_view header) {
  return checksum_text(checksum(std::as_bytes(std::span(header.substr(kOpening.size() + kChecksumDigits)))));
}

}  // namespace nybble::saved
