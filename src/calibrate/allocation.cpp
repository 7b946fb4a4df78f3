#include "calibrate/allocation.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::calibration {
namespace {

struct Upgrade {
  size_t offer = 0;
  double gain = 0;  // For each byte.
};

Upgrade best_upgrade(std::span<const Offer> offers, const Offer& current, int64_t room) {
  Upgrade best;
  for (size_t index = 0; index < offers.size(); ++index) {
    const int64_t more = offers[index].bytes - current.bytes;
    if (more <= 0 || more > room) continue;
    const double gain = (current.loss - offers[index].loss) / static_cast<double>(more);
    if (gain > best.gain) best = {index, gain};
  }
  return best;
}

}  // namespace

// Taking the steepest upgrade first follows each list's convex hull, which is optimal until one does not fit.
std::vector<size_t> allocate(std::span<const std::vector<Offer>> lists, int64_t budget) {
  std::vector<size_t> chosen(lists.size());
  for (size_t list = 0; list < lists.size(); ++list) {
    const auto smallest = std::ranges::min_element(
        lists[list], {}, [](const Offer& offer) { return std::pair(offer.bytes, offer.loss); });
    chosen[list] = smallest - lists[list].begin();
    budget -= smallest->bytes;
  }
  NYBBLE_ASSERT(budget >= 0);

  const auto upgrade_of = [&](size_t list) { return best_upgrade(lists[list], lists[list][chosen[list]], budget); };
  std::vector<Upgrade> upgrades(lists.size());
  for (size_t list = 0; list < lists.size(); ++list) upgrades[list] = upgrade_of(list);
  while (!upgrades.empty()) {
    const size_t list = std::ranges::max_element(upgrades, {}, &Upgrade::gain) - upgrades.begin();
    if (upgrades[list].gain == 0) break;
    const int64_t more = lists[list][upgrades[list].offer].bytes - lists[list][chosen[list]].bytes;
    if (more <= budget) {
      budget -= more;
      chosen[list] = upgrades[list].offer;
    }
    upgrades[list] = upgrade_of(list);
  }
  return chosen;
}

}  // namespace nybble::calibration
