#include "runtime/snapshots.h"

#include <algorithm>

namespace nybble::runtime {

void thin_out(std::vector<Snapshot>& snapshots, int64_t most) {
  constexpr double kMarkedWorth = 64;
  // The tokens that one saves, by how far back it lies. The first marked one ends a system prompt, which others share.
  const auto worth = [&](size_t index) {
    const Snapshot& snapshot = snapshots[index];
    const int64_t saved = snapshot.position - (index > 0 ? snapshots[index - 1].position : 0);
    const bool is_first_marked =
        snapshot.is_marked && std::ranges::none_of(std::span(snapshots).first(index), &Snapshot::is_marked);
    const int64_t distance = is_first_marked ? 0 : snapshots.back().position - snapshot.position;
    return static_cast<double>(saved) / static_cast<double>(distance + kPagePositions) *
           (snapshot.is_marked ? kMarkedWorth : 1);
  };
  while (std::ssize(snapshots) > most) {
    size_t least = 0;
    for (size_t index = 1; index + 1 < snapshots.size(); ++index) least = worth(index) < worth(least) ? index : least;
    snapshots.erase(snapshots.begin() + static_cast<ptrdiff_t>(least));
  }
}

}  // namespace nybble::runtime
