#include "base/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/descriptor.h"
#include "base/error.h"

namespace nybble {

ScratchFile::ScratchFile(std::filesystem::path beside) : beside_(std::move(beside)) {
  std::string name = beside_.parent_path() / ".nybble-XXXXXX";
  descriptor_ = clear_of_standard_streams(mkostemp(name.data(), O_CLOEXEC));
  if (descriptor_ < 0) refuse();
  unlink(name.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

int64_t ScratchFile::append(std::span<const std::byte> bytes) {
  const int64_t start = size_;
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (count < 0 && errno != EINTR) refuse();
    if (count <= 0) continue;
    bytes = bytes.subspan(count);
    size_ += count;
  }
  return start;
}

void ScratchFile::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) refuse();
    bytes = bytes.subspan(count);
    offset += count;
  }
}

void ScratchFile::refuse() const {
  fail("{}: cannot keep a temporary file beside it: {}. Check that its folder exists, can be written to and has room.",
       beside_.string(), std::generic_category().message(errno));
}

}  // namespace nybble
