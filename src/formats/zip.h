// Zip archives, as npz files use them.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace nybble {

// The files in an archive, by their names there, with checksums verified.
std::vector<Blob> read_zip(const Blob& archive);

struct ZipMember {
  std::string name;
  std::string header;  // The file is this and then the body.
  std::span<const std::byte> body;
};

// Writes atomically, without compression. Equal members give equal files.
void write_zip(const std::filesystem::path& path, std::span<const ZipMember> members);

}  // namespace nybble
