// Keeps a calibration's finished work in the cache, so that one which was interrupted goes on where it stopped.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/cache.h"

namespace nybble::calibration {

class Journal {
 public:
  // `job` stands for everything that decides the result. With an empty one, nothing is kept.
  Journal(runtime::Cache cache, std::string job)
      : cache_(job.empty() ? runtime::Cache() : std::move(cache)), job_(std::move(job)) {}

  std::optional<std::string> read(const std::string& name);
  void write(const std::string& name, std::string_view bytes);
  // Removes what was read or written.
  void clear() const;

 private:
  std::string key_of(const std::string& name, size_t piece);

  runtime::Cache cache_;
  std::string job_;
  std::set<std::string> keys_;
};

// An entry is a run of arrays, each after its length.
template <class Element>
void append_array(std::string& entry, std::span<const Element> elements) {
  const uint64_t count = elements.size();
  entry.append(reinterpret_cast<const char*>(&count), sizeof count);
  entry.append(reinterpret_cast<const char*>(elements.data()), elements.size_bytes());
}

template <class Element>
std::vector<Element> take_array(std::string_view& entry) {
  static_assert(std::is_trivially_copyable_v<Element>);
  uint64_t count = 0;
  entry.remove_prefix(entry.copy(reinterpret_cast<char*>(&count), sizeof count));
  std::vector<Element> elements(std::min<uint64_t>(count, entry.size() / sizeof(Element)));
  entry.remove_prefix(entry.copy(reinterpret_cast<char*>(elements.data()), elements.size() * sizeof(Element)));
  return elements;
}

}  // namespace nybble::calibration
