#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "base/descriptor.h"
#include "base/error.h"

namespace nybble {
namespace {

// Unlike `canonical`, this also follows a link whose target does not exist yet.
std::filesystem::path behind_links(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

std::string path_of_descriptor(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// -1 if the system or the file system has no such files, or no way to name one later.
int open_nameless([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  const int descriptor = open_descriptor(folder.empty() ? "." : folder, O_WRONLY | O_TMPFILE);
  if (descriptor < 0 || access(path_of_descriptor(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
#endif
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)), target_(behind_links(path_)) {
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) cannot_write();
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open_descriptor(path_, O_WRONLY);
  } else {
    temporary_ = target_.parent_path() / fmt::format(".nybble-{}-{:08x}.tmp", getpid(), std::random_device{}());
    descriptor_ = open_nameless(target_.parent_path());
    is_nameless_ = descriptor_ >= 0;
    if (!is_nameless_) descriptor_ = open_descriptor(temporary_, O_WRONLY | O_CREAT | O_EXCL);
    if (exists && descriptor_ >= 0) fchmod(descriptor_, existing.st_mode & 0777);
  }
  if (descriptor_ < 0) cannot_write();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty() && !is_nameless_) unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) cannot_write();
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void AtomicFile::write_at(int64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == ESPIPE)
      fail("{}: this cannot be written to a pipe or a terminal. Name a file.", path_.string());
    if (count < 0 && errno != EINTR) cannot_write();
    if (count <= 0) continue;
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::filesystem::path AtomicFile::unfinished() const {
  return is_nameless_ ? std::filesystem::path(path_of_descriptor(descriptor_)) : temporary_;
}

void AtomicFile::commit() {
  if (!temporary_.empty() && fsync(descriptor_) != 0) cannot_write();
  if (is_nameless_) {
    if (linkat(AT_FDCWD, path_of_descriptor(descriptor_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      cannot_write();
    is_nameless_ = false;
  }
  if (close(std::exchange(descriptor_, -1)) != 0) cannot_write();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0) cannot_write();
  temporary_.clear();
}

void AtomicFile::cannot_write() const {
  const int cause = errno;
  fail("{}: cannot write it: {}. Name a file in a folder that exists, is writable and has room.", path_.string(),
       std::generic_category().message(cause));
}

bool rename_unless_taken(const std::filesystem::path& from, const std::filesystem::path& to) {
#ifdef __GLIBC__
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return true;
#endif
  if (link(from.c_str(), to.c_str()) != 0) return false;
  unlink(from.c_str());
  return true;
}

}  // namespace nybble
