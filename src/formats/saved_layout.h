// What the reader and the writer of .nyb files agree on. docs/nyb-format.md describes the format.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace nybble::saved {

// A file gets the lowest version that has all that it uses.
constexpr int64_t kVersionWithCorrections = 2;
constexpr int64_t kVersionWithTwoLevels = 3;
constexpr int64_t kVersion = kVersionWithTwoLevels;

// Every version's header starts with this, and then the eight hexadecimal digits of its own checksum.
constexpr std::string_view kOpening = R"({"__metadata__":{"format":"nybble","header_checksum":")";
constexpr size_t kChecksumDigits = 8;

// In the order of ModelSource::Kind.
constexpr auto kSourceNames = std::to_array<std::string_view>({"onnx", "huggingface", "gguf"});

constexpr const char* kManifestArray = "|manifest";
constexpr const char* kDescriptionArray = "|description";
inline std::string file_array(const std::string& path) { return "|file|" + path; }
inline std::string data_array(const std::string& tensor) { return tensor + "|data"; }
inline std::string part_array(const std::string& tensor, size_t part, const char* role) {
  return tensor + "|" + std::to_string(part) + "|" + role;
}

// CRC-32, carried on from `so_far`. The pages of a mapped file do not stay resident.
uint32_t checksum(std::span<const std::byte> bytes, uint32_t so_far = 0);
std::string checksum_text(uint32_t checksum);
// Of a header that starts with kOpening.
std::string header_checksum(std::string_view header);

}  // namespace nybble::saved
