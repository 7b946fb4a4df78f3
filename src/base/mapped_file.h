#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace nybble {

// The bytes of a file, or of memory that stands in for one.
struct Blob {
  std::string name;  // What messages call it.
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;  // Keeps `bytes` alive; null when the caller does.

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
};

// Maps a file read-only; a pipe is read into memory instead. An empty file gives empty bytes. Errors name the path.
Blob map_file(const std::filesystem::path& path);

// If `bytes` lie in a file that map_file mapped, takes them out of this process's resident memory. They stay readable.
void release_mapped_pages(std::span<const std::byte> bytes);

}  // namespace nybble
