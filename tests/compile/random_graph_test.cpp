// Whatever the rewrites, the layout pass and buffer reuse do, a graph must compute what it says.
#include <gtest/gtest.h>

#include <array>

#include "compile/random_graph.h"

namespace nybble::test {
namespace {

TEST(RandomGraphs, AgreeWithAndWithoutRewritesOnEveryBackend) {
  // Each of at most 16 operations adds a few roundings of 2^-24, and may magnify earlier ones severalfold.
  constexpr float kTolerance = 1e-4f;
  // --gtest_repeat goes on to new graphs.
  static uint32_t seed = 0;
  for (int count = 0; count < 250; ++count) {
    SCOPED_TRACE("seed " + std::to_string(++seed));
    RandomGraph random(seed);
    Compiled oracle(random.graph(), {.backend = "reference"}, false);
    std::array candidates = {Compiled(random.graph(), {.backend = "reference"}), Compiled(random.graph(), {}, false),
                             Compiled(random.graph(), {.threads = 2})};
    for (const Shape& symbols : {Shape{1, 2}, Shape{2, 0}, Shape{0, 1}}) {
      const std::vector<NamedTensor> inputs = random.inputs(symbols);
      const std::vector<NamedTensor> want = oracle.run(inputs);
      for (Compiled& candidate : candidates) {
        const std::vector<NamedTensor> got = candidate.run(inputs);
        for (size_t i = 0; i < want.size(); ++i) {
          ASSERT_LE(relative_error(got[i].tensor, want[i].tensor), kTolerance)
              << "'" << want[i].name << "' of candidate " << &candidate - candidates.data() << " at "
              << shape_text(symbols) << ": " << oracle.steps() << " became " << candidate.steps();
        }
      }
    }
  }
}

}  // namespace
}  // namespace nybble::test
