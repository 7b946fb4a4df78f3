// One compiled model as a file of the cache, which is mapped and used where it lies.
//
//   header, the model's name, its options, the plan's records, each weight, a checksum of all that
#pragma once

#include <optional>
#include <string>

#include "plan/backend.h"
#include "plan/serialize.h"
#include "runtime/cache.h"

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
  CacheEntry(Cache cache, std::string_view key, Backends backends, int threads);

  const std::filesystem::path& path() const { return path_; }
  // Of the file that was read or written.
  int64_t bytes() const { return bytes_; }

  // Nothing if the entry is absent or damaged.
  std::optional<CompiledModel> read();
  // Moves the model into the file. Throws if it cannot, and leaves no model if that is found out halfway.
  void write(std::optional<CompiledModel>& model, const EntryLabel& label);

 private:
  Cache cache_;
  Digest key_;
  std::filesystem::path path_;
  Backends backends_;
  int threads_;
  int64_t bytes_ = 0;
};

}  // namespace nybble::runtime
