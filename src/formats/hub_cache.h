#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace nybble {

// A download in progress. What it holds outlives the process, for a later one to continue.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path path);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  void finish_as(const std::filesystem::path& target);

 private:
  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

// One repository in the cache that huggingface_hub keeps. Any number of processes of either kind may share it.
//   models--OWNER--NAME/refs/REVISION            holds a commit
//                       blobs/ETAG               a file's content
//                       snapshots/COMMIT/PATH    a link to a blob
//                       .no_exist/COMMIT/PATH    empty: the commit has no such file
//                       .not_served/COMMIT/PATH  empty, and ours alone: a mirror lacked it, though the commit may not
//   .locks/models--OWNER--NAME/ETAG.lock
// Every commit and etag must pass is_plain_name, and every revision and path stays_in_folder.
class HubCache {
 public:
  enum class Absence : uint8_t { certain, on_mirror };

  HubCache(const std::filesystem::path& root, const std::string& repository);

  std::optional<std::string> commit_of(const std::string& revision) const;
  std::optional<std::filesystem::path> find(const std::string& commit, const std::string& path) const;
  // Whether the file was found absent. A mirror may gain files, so its word counts only if it is newer than `since`.
  bool is_absent(const std::string& commit, const std::string& path,
                 std::filesystem::file_time_type since = std::filesystem::file_time_type::min()) const;
  std::vector<std::string> list(const std::string& commit) const;

  // These two do nothing in a cache that cannot be written.
  void note_commit(const std::string& revision, const std::string& commit) const;
  void note_absent(const std::string& commit, const std::string& path, Absence absence) const;

  // Adds a file and returns its link. Unless the blob is there already, `download` must complete it or throw.
  std::filesystem::path add(const std::string& commit, const std::string& path, const std::string& etag,
                            FunctionRef<void(PartialFile&)> download) const;

 private:
  std::filesystem::path marker(const std::string& commit, const std::string& path, Absence absence) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Whether `name` is a single file name made of letters, digits, '-', '_' and '.', with no '.' first.
bool is_plain_name(std::string_view name);

}  // namespace nybble
