#include "formats/hub_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <random>
#include <system_error>
#include <utility>

#include "base/atomic_file.h"
#include "base/error.h"
#include "formats/text.h"

namespace nybble {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const fs::path& path, std::error_code cause = {errno, std::generic_category()}) {
  fail("cannot write {}: {}. Make room there, or set HF_HOME to a writable folder.", printable(path.string()),
       cause.message());
}

void create_folder_of(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) cannot_write(file.parent_path(), error);
}

bool is_file(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

// The kind of lock that Python's filelock takes. The system releases it if its holder dies.
class FileLock {
 public:
  explicit FileLock(const fs::path& path) {
    create_folder_of(path);
    for (;;) {
      descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
      if (descriptor_ < 0) cannot_write(path);
      is_held_ = flock(descriptor_, LOCK_EX) == 0;
      // The previous holder may have deleted the file, and a lock on a deleted one keeps nobody out.
      const bool try_again = is_held_ ? is_deleted() : errno == EINTR;
      if (!try_again) return;
      close(descriptor_);
    }
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { close(descriptor_); }

  // False on the network file systems that have no locks.
  bool is_held() const { return is_held_; }

 private:
  bool is_deleted() const {
    struct stat status{};
    return fstat(descriptor_, &status) == 0 && status.st_nlink == 0;
  }

  int descriptor_ = -1;
  bool is_held_ = false;
};

void link_to(const fs::path& blob, const fs::path& link) {
  create_folder_of(link);
  std::error_code error;
  fs::remove(link, error);  // One whose blob was deleted.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  // Where there are no links, huggingface_hub also keeps the file itself in the snapshot.
  if (error && !is_file(link) && std::rename(blob.c_str(), link.c_str()) != 0) cannot_write(link);
}

std::string folder_name(std::string repository) {
  if (const size_t slash = repository.find('/'); slash != std::string::npos) repository.replace(slash, 1, "--");
  return "models--" + repository;
}

}  // namespace

PartialFile::PartialFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) cannot_write(path_);
  size_ = status.st_size;
}

PartialFile::~PartialFile() {
  close(descriptor_);
  if (size_ == 0) unlink(path_.c_str());
}

void PartialFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) cannot_write(path_);
    if (count <= 0) continue;
    bytes.remove_prefix(count);
    size_ += count;
  }
}

void PartialFile::clear() {
  if (ftruncate(descriptor_, 0) != 0) cannot_write(path_);
  size_ = 0;
}

void PartialFile::finish_as(const fs::path& target) {
  if (fsync(descriptor_) != 0 || std::rename(path_.c_str(), target.c_str()) != 0) cannot_write(target);
}

HubCache::HubCache(const fs::path& root, const std::string& repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_name(repository)) {}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  if (!is_plain_name(commit)) return std::nullopt;
  return commit;
}

std::optional<fs::path> HubCache::find(const std::string& commit, const std::string& path) const {
  fs::path link = folder_ / "snapshots" / commit / path;
  if (!is_file(link)) return std::nullopt;
  return link;
}

fs::path HubCache::marker(const std::string& commit, const std::string& path, Absence absence) const {
  return folder_ / (absence == Absence::certain ? ".no_exist" : ".not_served") / commit / path;
}

bool HubCache::is_absent(const std::string& commit, const std::string& path, fs::file_time_type since) const {
  if (is_file(marker(commit, path, Absence::certain))) return true;
  const fs::path on_mirror = marker(commit, path, Absence::on_mirror);
  std::error_code deleted;
  return is_file(on_mirror) && fs::last_write_time(on_mirror, deleted) > since;
}

std::vector<std::string> HubCache::list(const std::string& commit) const {
  const fs::path snapshot = folder_ / "snapshots" / commit;
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error); !error && entry != end(entry); entry.increment(error)) {
    if (is_file(entry->path())) paths.push_back(entry->path().lexically_relative(snapshot).string());
  }
  return paths;
}

void HubCache::note_commit(const std::string& revision, const std::string& commit) const {
  if (revision == commit || commit_of(revision) == commit) return;
  try {
    create_folder_of(folder_ / "refs" / revision);
    AtomicFile reference(folder_ / "refs" / revision);
    reference.write(commit);
    reference.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only cache still serves what it has.
  }
}

void HubCache::note_absent(const std::string& commit, const std::string& path, Absence absence) const {
  const fs::path file = marker(commit, path, absence);
  std::error_code read_only;
  fs::create_directories(file.parent_path(), read_only);
  const std::ofstream empty(file);
}

fs::path HubCache::add(const std::string& commit, const std::string& path, const std::string& etag,
                       FunctionRef<void(PartialFile&)> download) const {
  const FileLock lock(locks_ / (etag + ".lock"));
  if (std::optional<fs::path> added_meanwhile = find(commit, path)) return *std::move(added_meanwhile);
  const fs::path blob = folder_ / "blobs" / etag;
  if (!is_file(blob)) {
    create_folder_of(blob);
    const std::string unshared = lock.is_held() ? "" : fmt::format(".{:08x}", std::random_device{}());
    PartialFile partial(blob.string() + unshared + ".incomplete");
    download(partial);
    partial.finish_as(blob);
  }
  fs::path link = (folder_ / "snapshots" / commit / path).lexically_normal();
  link_to(blob.lexically_normal(), link);
  return link;
}

bool is_plain_name(std::string_view name) {
  constexpr size_t kLongest = 200;
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || contains("-_.", {&c, 1});
  };
  return !name.empty() && name.size() <= kLongest && name.front() != '.' &&
         std::ranges::all_of(lower_case(name), is_plain);
}

}  // namespace nybble
