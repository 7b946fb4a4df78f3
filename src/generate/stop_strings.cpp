#include "generate/stop_strings.h"

#include <algorithm>

namespace nybble::generate {

std::string StopStrings::push(std::string_view text) {
  for (const char byte : text) {
    held_ += byte;
    size_t longest = 0;
    for (const std::string& stop : stops_) {
      if (held_.ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) {
      found_ = held_.substr(held_.size() - longest);
      held_.resize(held_.size() - longest);
      return finish();
    }
  }

  const auto may_begin_stop = [&](std::string_view tail) {
    return std::ranges::any_of(stops_, [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t safe = 0;
  while (safe < held_.size() && !may_begin_stop(std::string_view(held_).substr(safe))) ++safe;
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

}  // namespace nybble::generate
