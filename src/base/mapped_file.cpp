#include "base/mapped_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/cancellation.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/file_stamp.h"
#include "base/fork_safe_mutex.h"
#include "base/memory.h"
#include "base/output_guard.h"

namespace nybble {
namespace {

// Dropping pages would destroy heap memory, so release_mapped_pages must know what is a file.
struct Mappings {
  ForkSafeMutex mutex;
  std::map<const std::byte*, FileOrigin> files;

  // The file that holds all of `bytes`, and their offset in it. The mutex must be held.
  std::pair<const FileOrigin*, size_t> find(std::span<const std::byte> bytes) const {
    auto mapping = files.upper_bound(bytes.data());
    if (bytes.empty() || mapping == files.begin()) return {};
    const auto& [start, file] = *--mapping;
    const uintptr_t offset = reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(start);
    return {offset + bytes.size() <= static_cast<size_t>(file.stamp.size) ? &file : nullptr, offset};
  }
};

Mappings& mappings() {
  static auto* const instance = new Mappings;  // Never destroyed: a static Model may outlive it otherwise.
  return *instance;
}

Blob read_stream(const std::filesystem::path& path, int descriptor) {
  constexpr size_t kChunk = 1 << 16;
  constexpr int kPatienceMs = 100;
  const auto content = std::make_shared<std::vector<std::byte>>();
  size_t size = 0;
  for (;;) {
    content->resize(size + kChunk);
    const ssize_t count = read(descriptor, content->data() + size, kChunk);
    if (count == 0) return {path.string(), {content->data(), size}, content};
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail_to_read(path);
    if (count < 0) {
      Interruption::check();
      // Another process that shares the stream may have made it non-blocking.
      pollfd stream = {.fd = descriptor, .events = POLLIN};
      poll(&stream, 1, kPatienceMs);
    }
    if (count > 0) size += count;
  }
}

}  // namespace

void fail_to_read(const std::filesystem::path& path) {
  const int cause = errno;
  if (cause == ENOENT) fail("{}: no such file. Check the path.", path.string());
  if (cause == EBADF) fail("{}: it is closed. Redirect it, or name a file.", path.string());
  if (cause == EMFILE) fail("{}: the process has too many files open. Raise `ulimit -n`.", path.string());
  fail("{}: cannot read it: {}. Check the path and its permissions.", path.string(),
       std::generic_category().message(cause));
}

Blob map_file(const std::filesystem::path& path) {
  OutputGuard::check(path);
  // Opening it anew would fail for a socket, and start a file from its beginning.
  if (path == kStandardInput) return read_stream(path, STDIN_FILENO);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_to_read(path);
  if (S_ISDIR(status.st_mode)) fail("{}: this is a folder. Name a file.", path.string());
  if (S_ISFIFO(status.st_mode)) return read_stream(path, file.get());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {.name = path.string()};

#ifdef __APPLE__
  constexpr int kSharing = MAP_SHARED;  // So that a Metal buffer can use the file's own pages.
#else
  constexpr int kSharing = MAP_PRIVATE;
#endif
  void* const address = mmap(nullptr, size, PROT_READ, kSharing, file.get(), 0);
  if (address == MAP_FAILED) fail_to_read(path);
  const auto* const start = static_cast<const std::byte*>(address);
  const std::shared_ptr<const void> owner(address, [start, size](void* mapping) {
    const std::scoped_lock lock(mappings().mutex);
    mappings().files.erase(start);
    munmap(mapping, size);
  });
  std::error_code no_working_directory;
  FileOrigin origin = {std::filesystem::absolute(path, no_working_directory), FileStamp::from(status)};
  const std::scoped_lock lock(mappings().mutex);
  mappings().files[start] = std::move(origin);
  return {path.string(), {start, size}, owner};
}

Blob copy_of(const Blob& file) {
  const std::shared_ptr<std::byte> memory = allocate(file.bytes.size());
  for (size_t first = 0; first < file.bytes.size(); first += kLargestFolio) {
    const auto piece = file.bytes.subspan(first, std::min(kLargestFolio, file.bytes.size() - first));
    std::memcpy(memory.get() + first, piece.data(), piece.size());
    release_mapped_pages(piece);
  }
  return {file.name, {memory.get(), file.bytes.size()}, memory};
}

std::optional<FileOrigin> origin_of(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mappings().mutex);
  const auto [file, offset] = mappings().find(bytes);
  return file != nullptr ? std::optional(FileOrigin{file->path, file->stamp, offset}) : std::nullopt;
}

void release_mapped_pages(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mappings().mutex);
  const auto [file, offset] = mappings().find(bytes);
  if (file == nullptr) return;
  const size_t first = offset / kLargestFolio * kLargestFolio;
  const size_t end =
      std::min<size_t>(file->stamp.size, (offset + bytes.size() + kLargestFolio - 1) / kLargestFolio * kLargestFolio);
  madvise(const_cast<std::byte*>(bytes.data() - offset + first), end - first, MADV_DONTNEED);
}

}  // namespace nybble
