// The files of the cache's folder. Only those with names of our own pattern are ever listed or removed, so the folder
// may hold others.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "base/digest.h"
#include "base/file_stamp.h"

namespace nybble::runtime {

constexpr int64_t kLargestRecordFile = 64 << 20;

struct CacheFile {
  enum class Kind : uint8_t { model, record, temporary, calibrated };

  std::filesystem::path path;
  Kind kind = Kind::model;
  int64_t bytes = 0;
  int64_t used_ns = 0;  // Since 1970.
};

std::filesystem::path cache_file_path(const std::filesystem::path& folder, const Digest& key, CacheFile::Kind kind);

// The most recently used first. A folder that does not exist is empty; one that cannot be read throws.
std::vector<CacheFile> list_cache(const std::filesystem::path& folder);

// Only this user may enter it. A failure is left to the first write.
void create_cache_folder(std::filesystem::path folder);

// If others may enter the folder, closes this user's files in it to them, and the folder too unless it has another use.
void make_cache_private(const std::filesystem::path& folder);

// Nothing unless there is a file that belongs to this user, to root or to the folder's owner. In a folder that anyone
// may write to, another's could be forged.
std::optional<FileStamp> trusted_cache_file(const std::filesystem::path& path);

// Removes what killed processes left, and then the least recently used files until the rest take at most `most_bytes`.
// Returns what they take.
int64_t trim_cache(const std::filesystem::path& folder, int64_t most_bytes);

// Removes all but what is being written, and returns those files. Throws if one cannot be removed.
std::vector<CacheFile> clear_cache(const std::filesystem::path& folder);

// A private file that appears whole or not at all. Unlike an AtomicFile it does not wait for the disk, since its
// checksum exposes a crash, and threads may write its parts in any order. It is locked meanwhile, which shows that it
// is alive.
class NewCacheFile {
 public:
  // It may grow beyond `bytes`.
  NewCacheFile(std::filesystem::path path, int64_t bytes);
  NewCacheFile(const NewCacheFile&) = delete;
  NewCacheFile& operator=(const NewCacheFile&) = delete;
  ~NewCacheFile();

  const std::filesystem::path& temporary_path() const { return temporary_; }
  void write(int64_t offset, std::span<const std::byte> bytes) const;
  // A read-only view of what has been written from a multiple of the page size. It outlives this, and the file's name.
  std::shared_ptr<const void> map(int64_t offset, size_t bytes) const;
  // For contents that have no checksum.
  void wait_for_disk() const;
  void commit();
  // Does nothing, and says so, if the path is taken or the file system cannot tell.
  bool commit_if_absent();

 private:
  [[noreturn]] void cannot_write(int cause) const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty once committed.
  int descriptor_ = -1;
};

}  // namespace nybble::runtime
