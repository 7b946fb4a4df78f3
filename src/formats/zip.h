// As much of the zip format as npz files use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/atomic_file.h"
#include "base/mapped_file.h"

namespace nybble {

// The files in an archive, by their names there, with checksums verified. Stored ones are views of `archive`.
std::vector<Blob> read_zip(const Blob& archive);

// Stores files without compression. Sizes always take the 64-bit form, so large and small archives are written alike.
class ZipWriter {
 public:
  explicit ZipWriter(const std::filesystem::path& path) : file_(path) {}

  // Adds one file: the concatenation of `parts`.
  void add(std::string_view name, std::initializer_list<std::span<const std::byte>> parts);
  void commit();

 private:
  AtomicFile file_;
  uint64_t written_ = 0;
  uint64_t count_ = 0;
  std::string directory_;
};

}  // namespace nybble
