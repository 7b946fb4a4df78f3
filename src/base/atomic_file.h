#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

namespace nybble {

// Writes a file that appears whole or not at all: until `commit`, whatever was at the path stays as it was.
// A link is followed. A device or a pipe, which cannot be replaced, is written directly. Errors name the path.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  [[noreturn]] void cannot_write() const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty once committed, or when writing directly.
  int descriptor_ = -1;
};

}  // namespace nybble
