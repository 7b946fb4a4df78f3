#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "gpu/device.h"

namespace nybble::gpu {

using Constants = std::map<std::string, std::string>;

// One compilation of kernels/NAME.cl.
struct Source {
  std::string name;
  int group_size = 1;
  Constants constants;

  auto operator<=>(const Source&) const = default;
};

// What is compiled: the constants, the prelude, and the kernel with all that it includes.
std::string source_text(const Source& source, std::string_view prelude, bool has_half);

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
  bool has(const Source& source) const;
  Counts counts() const;

 private:
  struct Entry {
    std::shared_ptr<const Code> code;
    std::string failure;
  };

  std::shared_ptr<const Code> load_or_compile(const Source& source);

  const Device& device_;
  Store store_;
  mutable std::mutex mutex_;
  std::map<Source, Entry> entries_;
  Counts counts_;
};

}  // namespace nybble::gpu
