#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/function_ref.h"

namespace nybble::text {

// Finds which of a set of strings a text starts with. The strings must outlive it.
class PrefixIndex {
 public:
  struct Entry {
    std::string_view key;
    int32_t value = 0;
  };

  PrefixIndex() = default;
  // Ignores empty keys. Of equal keys, the one with the least value counts.
  explicit PrefixIndex(std::vector<Entry> entries);

  bool empty() const { return entries_.empty(); }
  bool has_key_starting(char byte) const {
    return starts_[static_cast<uint8_t>(byte)] != starts_[static_cast<uint8_t>(byte) + 1];
  }
  // Shortest first. `text` is not empty.
  void for_each_prefix(std::string_view text, FunctionRef<void(const Entry&)> visit) const;

 private:
  std::vector<Entry> entries_;          // Sorted, so the keys with one prefix are neighbours.
  std::array<uint32_t, 257> starts_{};  // Where the keys with each first byte begin.
};

}  // namespace nybble::text
