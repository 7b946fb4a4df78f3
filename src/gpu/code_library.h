#pragma once

#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "gpu/device.h"
#include "gpu/source.h"

namespace nybble::gpu {

// Compiles each source once, and keeps binaries from one process to the next. Any number of threads may share it.
class CodeLibrary {
 public:
  // Neither may throw. Without them, nothing is kept.
  struct Store {
    std::function<std::optional<std::string>(std::string_view key)> read;
    std::function<void(std::string_view key, std::string_view bytes)> write;
  };

  struct Counts {
    int64_t compiled = 0;
    int64_t loaded = 0;
  };

  // The device must outlive it.
  CodeLibrary(const Device& device, Store store) : device_(device), store_(std::move(store)) {}

  // Throws a DeviceError if the source does not build, and does not try it again.
  std::shared_ptr<const Code> get(const Source& source);
  // Builds those that are new on several threads. A failure shows when the source is asked for.
  void prepare(std::span<const Source> sources, int threads);
  bool has(const Source& source) const;
  Counts counts() const;

 private:
  std::shared_ptr<const Code> load_or_compile(const Source& source);

  const Device& device_;
  Store store_;
  mutable std::mutex mutex_;
  std::map<Source, std::shared_future<std::shared_ptr<const Code>>> entries_;
  Counts counts_;
};

}  // namespace nybble::gpu
