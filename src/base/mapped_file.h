#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "nybble/tensor.h"

namespace nybble {

// The bytes of a file, or of memory that stands in for one.
struct Blob {
  std::string name;  // What messages call it.
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  // Keeps `bytes` alive; null when the caller does.

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
};

constexpr const char* kStandardInput = "/dev/stdin";

// Maps a file read-only. A pipe is read into memory instead, and so is the rest of kStandardInput, whatever that is.
// An empty file gives empty bytes. Errors name the path.
Blob map_file(const std::filesystem::path& path);

// For the cause in errno.
[[noreturn]] void fail_to_read(const std::filesystem::path& path);

// A copy in memory, which no change to the file can reach. The file's pages are released as it goes.
Blob copy_of(const Blob& file);

// Reading one byte of a mapped file may make this many around it resident.
constexpr size_t kLargestFolio = size_t{2} << 20;

// If `bytes` lie in a file that map_file mapped, takes them and the rest of their folios out of this process's resident
// memory. They stay readable.
void release_mapped_pages(std::span<const std::byte> bytes);
inline void release_mapped_pages(const Tensor& tensor) { release_mapped_pages({tensor.data(), tensor.byte_size()}); }

}  // namespace nybble
