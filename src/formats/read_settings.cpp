#include "formats/read_settings.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <mutex>

#include "base/error.h"

namespace nybble {

bool matches_any(std::string_view name, std::span<const char* const> patterns) {
  const std::string terminated(name);
  return std::ranges::any_of(patterns,
                             [&](const char* pattern) { return fnmatch(pattern, terminated.c_str(), 0) == 0; });
}

void ReadSettings::add(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  if (!names_.contains(name)) names_.emplace(name);
}

std::vector<std::string> ReadSettings::unread(std::vector<std::string> present, IsHarmless is_harmless) const {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(present, [&](const std::string& name) { return names_.contains(name); });
  }
  // Outside the lock, since it may look at the settings.
  std::erase_if(present, [&](const std::string& name) { return is_harmless(name); });
  return present;
}

void refuse_settings(const std::vector<std::string>& unread, std::string_view noun, std::string_view remedy) {
  constexpr size_t kMostNamed = 8;
  if (unread.empty()) return;
  if (unread.size() == 1)
    fail("the {} '{}' is not supported, and may change the result. {}", noun, printable(unread.front()), remedy);
  const std::span named(unread.data(), std::min(unread.size(), kMostNamed));
  const std::string others = unread.size() > kMostNamed ? fmt::format(" and {} more", unread.size() - kMostNamed) : "";
  fail("the {}s {}{} are not supported, and may change the result. {}", noun,
       printable(fmt::format("'{}'", fmt::join(named, "', '"))), others, remedy);
}

}  // namespace nybble
