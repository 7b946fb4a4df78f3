// One compiled model as a file of the cache, which is mapped and used where it lies.
//
//   header, the model's name, its options, the plan's records, where early weights lie, each other weight, a checksum
//
// A large model's weights are written early, as they are packed, so that they never all take memory. They come before
// all that, after a copy of its first three parts. No checksum covers them, which a load would take long to verify:
// they are on the disk before the file has its name.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "plan/backend.h"
#include "plan/serialize.h"
#include "runtime/cache.h"
#include "runtime/cache_folder.h"

namespace nybble::runtime {

// For listings only.
struct EntryLabel {
  std::string model;
  std::string options;
};

// Nothing if the file does not begin like an entry.
std::optional<EntryLabel> read_entry_label(const std::filesystem::path& path);

// Both give a verified model whose weights are views of the file.
class CacheEntry {
 public:
  static constexpr int64_t kUsualHeldBytes = int64_t{1} << 30;

  // `held_bytes` of packed weights stay in memory until the model is written.
  CacheEntry(Cache cache, std::string_view key, Backends backends, int threads, int64_t held_bytes = kUsualHeldBytes);

  const std::filesystem::path& path() const { return path_; }
  // Of the file that was read or written.
  int64_t bytes() const { return bytes_; }

  // Nothing if the entry is absent or damaged.
  std::optional<CompiledModel> read();
  // For CompileSettings::put_away. A weight that cannot be written stays in memory, and one that is written stays
  // readable whatever becomes of the entry.
  Tensor put_away(Tensor weight);
  // Moves the model into the file. Throws if it cannot, and leaves no model if that is found out halfway.
  void write(std::optional<CompiledModel>& model, const EntryLabel& label);

 private:
  Cache cache_;
  Digest key_;
  std::filesystem::path path_;
  Backends backends_;
  int threads_;
  int64_t bytes_ = 0;
  int64_t room_in_memory_;
  std::optional<NewCacheFile> file_;
  int64_t early_end_ = 0;
  // Each tensor keeps its address from being used again.
  std::map<const std::byte*, std::pair<int64_t, Tensor>> early_offsets_;
};

}  // namespace nybble::runtime
