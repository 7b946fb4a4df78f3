#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace nybble {

// Writes a file that appears whole or not at all: until `commit`, whatever was at the path stays as it was.
// On Linux it has no name until then, so that a process which is killed leaves nothing behind.
// A link is followed. A device or a pipe, which cannot be replaced, is written directly. Errors name the path.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  // Not for a pipe.
  void write_at(int64_t offset, std::span<const std::byte> bytes);
  // Where to read what has been written, until `commit`. Empty for a device or a pipe.
  std::filesystem::path unfinished() const;
  void commit();

 private:
  [[noreturn]] void cannot_write() const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty once committed, or when writing directly.
  bool is_nameless_ = false;
  int descriptor_ = -1;
};

// False if `to` exists, or the file system cannot promise not to replace it.
bool rename_unless_taken(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace nybble
