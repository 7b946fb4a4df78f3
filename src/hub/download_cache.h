#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "hub/download_progress.h"

namespace nybble {

// A download in progress. What it holds outlives the process, for a later one to continue.
class PartialFile {
 public:
  explicit PartialFile(std::filesystem::path path);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  void finish_as(const std::filesystem::path& target);

 private:
  std::filesystem::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

// What the hub says that a file holds.
struct ExpectedBlob {
  std::string etag;
  std::optional<uint64_t> size;
};

// One repository in the cache that huggingface_hub keeps. Any number of processes of either kind may share it.
//   models--OWNER--NAME/refs/REVISION            holds a commit
//                       blobs/ETAG               a file's content
//                       snapshots/COMMIT/PATH    a link to a blob
//                       .no_exist/COMMIT/PATH    empty: the commit has no such file
//                       trees/COMMIT.json        the commit's files, after a snapshot_download
//                       .not_served/COMMIT/PATH  empty, and ours alone: a mirror lacked it, though the commit may not
//                       .listed/COMMIT           ours alone: the commit's files, each ended by a NUL. If it is empty,
//                       we
//                                                fetched some files and got no list.
//   .locks/models--OWNER--NAME/ETAG.lock
// Every commit and etag must pass is_plain_name, and every revision and path stays_in_folder.
class HubCache {
 public:
  enum class Absence : uint8_t { certain, on_mirror };

  HubCache(const std::filesystem::path& root, const std::string& repository);

  std::optional<std::string> commit_of(const std::string& revision) const;
  // With a `size`, a file of another does not count.
  std::optional<std::filesystem::path> find(const std::string& commit, const std::string& path,
                                            std::optional<uint64_t> size = {}) const;
  // Whether the file was found absent. A mirror may gain files, so its word counts only if it is newer than `since`.
  bool is_absent(const std::string& commit, const std::string& path,
                 std::filesystem::file_time_type since = std::filesystem::file_time_type::min()) const;
  // The files that are cached.
  std::vector<std::string> list(const std::string& commit) const;
  // All that the commit has, sorted, if that is known.
  std::optional<std::vector<std::string>> listing_of(const std::string& commit) const;
  bool was_listed_since(const std::string& commit, std::filesystem::file_time_type since) const;
  // Whether any of its files came from `add`, and so not from another program.
  bool has_files_of_ours(const std::string& commit) const;

  // These do nothing in a cache that cannot be written.
  void note_listing(const std::string& commit, const std::vector<std::string>& paths) const;
  void note_commit(const std::string& revision, const std::string& commit) const;
  void note_absent(const std::string& commit, const std::string& path, Absence absence) const;

  // Adds a file and returns its link. Unless the blob is there already, `download` must complete it or throw. Only
  // bytes that match the etag are kept. An Interruption ends a wait for another program that is adding the same blob.
  std::filesystem::path add(const std::string& commit, const std::string& path, const ExpectedBlob& expected,
                            FunctionRef<void(PartialFile&)> download, const WaitNotice& on_wait) const;

 private:
  std::filesystem::path marker(const std::string& commit, const std::string& path, Absence absence) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Whether `name` is a single file name made of letters, digits, '-', '_' and '.', with no '.' first.
bool is_plain_name(std::string_view name);

}  // namespace nybble
