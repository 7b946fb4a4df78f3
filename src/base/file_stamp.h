// Tells whether a file has changed, without reading it.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

namespace nybble {

struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified_ns = 0;  // Since 1970.
  int64_t changed_ns = 0;   // Unlike the other, no program can set it.

  static FileStamp from(const struct stat& status);
  // Nothing unless there is a regular file.
  static std::optional<FileStamp> of(const std::filesystem::path& path);

  // Whether every write from now on is sure to give the file another stamp.
  bool is_settled() const;
  bool is_same_file(const FileStamp& other) const { return device == other.device && inode == other.inode; }
  bool operator==(const FileStamp&) const = default;
};

struct FileOrigin {
  std::filesystem::path path;
  FileStamp stamp;  // When it was mapped.
  size_t offset = 0;
};

// Where `bytes` come from, if they lie in a file that map_file mapped.
std::optional<FileOrigin> origin_of(std::span<const std::byte> bytes);

}  // namespace nybble
