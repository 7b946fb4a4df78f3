// The folder that keeps compiled models and small records from one process to the next. Anything in it may vanish or
// be damaged at any time, which costs only the time to make it again.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/digest.h"
#include "nybble/options.h"

namespace nybble::runtime {

// What became of the cache when a model was loaded.
struct CacheOutcome {
  bool is_hit = false;
  // The model's entry. If there is none, `failure` may say why not, and what to do about it.
  std::filesystem::path entry;
  int64_t entry_bytes = 0;
  std::string failure;
};

// Cheap to copy, and safe to share between threads. Every key is also keyed by the build and the CPU.
class Cache {
 public:
  // One that is off.
  Cache() = default;
  // Creates nothing yet, but makes what is there private. Throws if NYBBLE_CACHE_SIZE is not a size.
  explicit Cache(const Options& options);

  // Whether there may be anything to read, now or later.
  bool is_on() const { return is_on_; }
  bool is_writable() const { return is_writable_; }
  // Empty if the options and the environment name none.
  const std::filesystem::path& folder() const { return folder_; }
  // Unless NYBBLE_CACHE_SIZE sets it, it depends on the room on the disk.
  int64_t limit_bytes() const;

  // These never throw. A record that is damaged does not exist, and one that cannot be written is forgotten.
  std::optional<std::string> read_record(std::string_view key) const noexcept;
  void write_record(std::string_view key, std::string_view bytes) const noexcept;
  void remove_record(std::string_view key) const;

  // The rest is for files that are not records.
  static Digest full_key(std::string_view key);
  // Keeps a file from being the next to go.
  void note_use(const std::filesystem::path& file) const;
  // Creates the folder, and removes the least recently used files until one of `bytes` fits. Throws if it cannot.
  // `written` of them are in a temporary file already.
  void make_room(int64_t bytes, int64_t written = 0) const;
  // Creates the folder. Throws unless a file can grow to `bytes`, by `more`, and leave the disk some room.
  void require_disk_space(int64_t bytes, int64_t more) const;

 private:
  std::filesystem::path folder_;
  std::optional<int64_t> set_limit_;
  bool is_on_ = false;
  bool is_writable_ = false;
  // What was left when the folder was last listed, so that a run of records does not list it for each.
  std::shared_ptr<std::atomic<int64_t>> spare_bytes_;
};

}  // namespace nybble::runtime
