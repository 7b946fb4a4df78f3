#include "runtime/cache_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <memory>
#include <optional>
#include <random>
#include <tuple>

#include "base/atomic_file.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/file_stamp.h"

namespace nybble::runtime {
namespace {

// A name is the prefix, a digest and a kind's suffix.
constexpr std::string_view kCachePrefix = "nybble-";
constexpr size_t kDigestDigits = 32;
constexpr std::array<std::string_view, 4> kCacheSuffixes = {".model", ".record", ".tmp", ".nyb"};

constexpr mode_t kOthersPermissions = S_IRWXG | S_IRWXO;

// Listing the folder must stay quick, however small its files are.
constexpr size_t kMostCacheFiles = 8192;

std::optional<CacheFile::Kind> kind_of_cache_file(std::string_view name) {
  if (!name.starts_with(kCachePrefix)) return std::nullopt;
  name.remove_prefix(kCachePrefix.size());
  if (name.find_first_not_of("0123456789abcdef") != kDigestDigits) return std::nullopt;
  const auto* const suffix = std::ranges::find(kCacheSuffixes, name.substr(kDigestDigits));
  if (suffix == kCacheSuffixes.end()) return std::nullopt;
  return static_cast<CacheFile::Kind>(suffix - kCacheSuffixes.begin());
}

// Whether a process may still be writing a temporary file.
bool is_being_written(const CacheFile& file) {
  using namespace std::chrono_literals;
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool is_unlocked = descriptor >= 0 && flock(descriptor, LOCK_SH | LOCK_NB) == 0;
  const bool is_locked = !is_unlocked && errno == EWOULDBLOCK;
  if (descriptor >= 0) close(descriptor);
  if (is_locked) return true;
  // A file is still empty when it gets its lock, and some file systems have no locks.
  const auto age = std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(file.used_ns);
  return (!is_unlocked || file.bytes == 0) && age < 1h;
}

bool remove_cache_file(const CacheFile& file) { return unlink(file.path.c_str()) == 0 || errno == ENOENT; }

std::vector<std::string> names_in(const std::filesystem::path& folder) {
  // A directory_iterator would end the process if an allocation failed.
  const auto close_listing = [](DIR* open_listing) { closedir(open_listing); };
  const std::unique_ptr<DIR, decltype(close_listing)> listing(opendir(folder.c_str()), close_listing);
  if (!listing) {
    if (errno == ENOENT) return {};
    const std::string cause = std::generic_category().message(errno);
    fail("{}: cannot list the cache: {}. Check the path and its permissions.", folder.string(), cause);
  }
  std::vector<std::string> names;
  while (const dirent* entry = readdir(listing.get())) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

// Only if it is this user's.
void close_to_others(const std::filesystem::path& path, int flags) {
  const Descriptor file(open_descriptor(path, O_RDONLY | O_NONBLOCK | flags));
  struct stat status{};
  if (fstat(file.get(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & kOthersPermissions) != 0)
    fchmod(file.get(), status.st_mode & S_IRWXU);
}

}  // namespace

std::filesystem::path cache_file_path(const std::filesystem::path& folder, const Digest& key, CacheFile::Kind kind) {
  return folder / fmt::format("{}{}{}", kCachePrefix, key.text(), kCacheSuffixes[static_cast<size_t>(kind)]);
}

std::vector<CacheFile> list_cache(const std::filesystem::path& folder) {
  std::vector<CacheFile> files;
  for (const std::string& name : names_in(folder)) {
    const std::optional<CacheFile::Kind> kind = kind_of_cache_file(name);
    struct stat status{};
    if (kind && lstat((folder / name).c_str(), &status) == 0 && S_ISREG(status.st_mode))
      files.push_back({folder / name, *kind, status.st_size, FileStamp::from(status).modified_ns});
  }
  std::ranges::sort(files, std::greater(), &CacheFile::used_ns);
  return files;
}

void create_cache_folder(std::filesystem::path folder) {
  folder = (folder / "").lexically_normal().parent_path();
  std::error_code left_to_writing;
  std::filesystem::create_directories(folder.parent_path(), left_to_writing);
  mkdir(folder.c_str(), S_IRWXU);
}

void make_cache_private(const std::filesystem::path& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || (status.st_mode & kOthersPermissions) == 0) return;
  if (access(folder.c_str(), R_OK) != 0) return;
  bool is_only_ours = (status.st_mode & S_IWOTH) == 0;
  for (const std::string& name : names_in(folder)) {
    if (kind_of_cache_file(name)) {
      close_to_others(folder / name, O_NOFOLLOW);
    } else {
      is_only_ours = false;
    }
  }
  if (is_only_ours) close_to_others(folder, O_DIRECTORY);
}

std::optional<FileStamp> trusted_cache_file(const std::filesystem::path& path) {
  struct stat file{};
  struct stat folder{};
  if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) return std::nullopt;
  const bool is_trusted = file.st_uid == geteuid() || file.st_uid == 0 ||
                          (stat(path.parent_path().c_str(), &folder) == 0 && file.st_uid == folder.st_uid);
  return is_trusted ? std::optional(FileStamp::from(file)) : std::nullopt;
}

int64_t trim_cache(const std::filesystem::path& folder, int64_t most_bytes) {
  std::vector<CacheFile> files = list_cache(folder);
  int64_t total = 0;
  for (const CacheFile& file : files) total += file.bytes;
  const auto remove_while = [&](CacheFile::Kind kind, const auto& is_unwanted) {
    for (size_t age = files.size(); age-- > 0;) {
      const CacheFile& file = files[age];
      if (file.kind == kind && is_unwanted(file, age) && remove_cache_file(file)) total -= file.bytes;
    }
  };
  const auto is_surplus = [&](const CacheFile&, size_t age) { return total > most_bytes || age >= kMostCacheFiles; };
  remove_while(CacheFile::Kind::temporary, [](const CacheFile& file, size_t) { return !is_being_written(file); });
  // Records free little, and calibrations and measurements are slow to repeat.
  remove_while(CacheFile::Kind::model, is_surplus);
  remove_while(CacheFile::Kind::calibrated, is_surplus);
  remove_while(CacheFile::Kind::record, is_surplus);
  return total;
}

std::vector<CacheFile> clear_cache(const std::filesystem::path& folder) {
  std::vector<CacheFile> files = list_cache(folder);
  std::erase_if(
      files, [](const CacheFile& file) { return file.kind == CacheFile::Kind::temporary && is_being_written(file); });
  for (const CacheFile& file : files) {
    if (remove_cache_file(file)) continue;
    const std::string cause = std::generic_category().message(errno);
    fail("{}: cannot remove it: {}. Check the folder's permissions.", file.path.string(), cause);
  }
  return files;
}

NewCacheFile::NewCacheFile(std::filesystem::path path, int64_t bytes) : path_(std::move(path)) {
  std::random_device random;
  const Digest unique = {uint64_t{random()} << 32 | random(), static_cast<uint64_t>(getpid())};
  temporary_ = cache_file_path(path_.parent_path(), unique, CacheFile::Kind::temporary);
  descriptor_ = open_descriptor(temporary_, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (descriptor_ < 0) cannot_write(errno);
  flock(descriptor_, LOCK_EX);
  // From now on other processes count its whole size. If this fails, so will a write.
  std::ignore = ftruncate(descriptor_, bytes);
}

NewCacheFile::~NewCacheFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  close(descriptor_);
}

void NewCacheFile::write(int64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) cannot_write(count < 0 ? errno : ENOSPC);
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::shared_ptr<const void> NewCacheFile::map(int64_t offset, size_t bytes) const {
  void* const start = mmap(nullptr, bytes, PROT_READ, MAP_SHARED, descriptor_, offset);
  if (start == MAP_FAILED) cannot_write(errno);
  return {start, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

void NewCacheFile::wait_for_disk() const {
  if (fsync(descriptor_) != 0) cannot_write(errno);
}

void NewCacheFile::commit() {
  // A network file system sends what was written, and reports its errors, when any descriptor is closed.
  if (close(dup(descriptor_)) != 0) cannot_write(errno);
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) cannot_write(errno);
  temporary_.clear();
}

bool NewCacheFile::commit_if_absent() {
  if (close(dup(descriptor_)) != 0) cannot_write(errno);
  if (!rename_unless_taken(temporary_, path_)) return false;
  temporary_.clear();
  return true;
}

void NewCacheFile::cannot_write(int cause) const {
  fail("{}: cannot write to the cache: {}. Set --cache-dir to a folder that is writable and has room.",
       path_.parent_path().string(), std::generic_category().message(cause));
}

}  // namespace nybble::runtime
