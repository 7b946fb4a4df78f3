#include <cmath>

#include "conformance/layers.h"
#include "conformance/suites.h"

namespace nybble::conformance {
namespace {

constexpr Pool::Kind kPoolKinds[] = {Pool::Kind::max, Pool::Kind::average, Pool::Kind::average_with_pads};

void pool_every_kind(Subject& subject) {
  const std::vector<std::pair<Shape, Window>> cases = {
      {{2, 9, 11, 19}, window({3, 3}, {2, 2}, {1, 1}, {1, 1})},
      {{1, 8, 7, 3}, window({2, 3}, {3, 2}, {0, 2}, {1, 0}, {2, 1})},
      {{1, 9, 10, 4}, window({3, 2}, {2, 3}, {2, 1}, {2, 1}, {3, 2})},
      {{2, 5, 33}, window({3}, {3}, {1}, {1})},
      {{1, 3, 4, 5, 8}, window({2, 2, 3}, {1, 2, 2}, {1, 0, 0}, {0, 1, 1})},
      {{1, 6, 75, 1}, window({5, 5}, {}, {2, 2}, {2, 2})},
      {{2, 4, 71, 1}, window({2, 3}, {2, 2}, {0, 1}, {0, 1})},
      {{1, 2, 45, 2}, window({1, 2}, {1, 3}, {}, {}, {1, 4})},
      {{1, 2, 50, 200}, window({2, 3}, {1, 2}, {0, 2}, {0, 2})},
      {{1, 9000, 1}, window({4}, {}, {3}, {1})},
      {{1, 35, 35, 2}, window({34, 34})},
  };
  for (const auto& [shape, window] : cases) {
    for (const Pool::Kind kind : kPoolKinds) {
      for (const bool round_up : {false, true}) {
        const Note note(subject, shape_text(shape));
        const double roundings = kind == Pool::Kind::max ? 0 : 4 + std::sqrt(element_count(window.kernel));
        subject.expect_matches_reference({Pool{kind, window, round_up}, {random_floats(shape, 1, -2, -1)}},
                                         roundings * kEpsilon);
      }
    }
  }
}

void pool_not_a_number_spoils_its_own_windows_only(Subject& subject) {
  const Tensor x = random_floats({1, 9, 4}, 1, 1, 2);
  x.mutable_values<float>()[4 * 4 + 1] = std::nanf("");
  for (const Pool::Kind kind : kPoolKinds)
    subject.expect_matches_reference({Pool{kind, window({3})}, {x}}, 4 * kEpsilon);
}

}  // namespace

std::vector<Suite> pool_suites() {
  return {
      {"Pool", "EveryKind", pool_every_kind},
      {"Pool", "NotANumberSpoilsItsOwnWindowsOnly", pool_not_a_number_spoils_its_own_windows_only},
  };
}

}  // namespace nybble::conformance
