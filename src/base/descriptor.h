#pragma once

#include <sys/types.h>

#include <filesystem>

namespace nybble {

// Owns an open file. It may be -1.
class Descriptor {
 public:
  explicit Descriptor(int descriptor) : descriptor_(descriptor) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

// A new file takes the number of a standard stream that is closed, and would then get whatever the process prints. This
// moves it out of the way. Gives -1, with errno, if that fails or `descriptor` is -1.
int clear_of_standard_streams(int descriptor);

// `open`, clear of the standard streams and closed by an exec.
int open_descriptor(const std::filesystem::path& path, int flags, mode_t mode = 0666);

}  // namespace nybble
