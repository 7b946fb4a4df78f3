#include "base/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

namespace nybble {

Descriptor::~Descriptor() {
  if (descriptor_ >= 0) close(descriptor_);
}

int clear_of_standard_streams(int descriptor) {
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const Descriptor in_the_way(descriptor);
  return fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int open_descriptor(const std::filesystem::path& path, int flags, mode_t mode) {
  return clear_of_standard_streams(open(path.c_str(), flags | O_CLOEXEC, mode));
}

}  // namespace nybble
