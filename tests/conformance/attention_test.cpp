#include "conformance/attention.h"

#include <cstring>

namespace nybble::test {
namespace {

TEST(Attention, WithoutACacheSeesEveryKeyThatTheMaskLeaves) {
  uint32_t seed = 0;
  for (const Heads& heads : kHeads) {
    if (heads.window != 0 || (++seed % 3 != 2 && is_sample_run())) continue;
    SCOPED_TRACE(heads.why);
    const int64_t batch = heads.length > 100 ? 2 : 3;
    Case test = {heads.op(Attention::kNoCache), random_inputs(heads, {batch, heads.length}, seed)};
    expect_matches_reference(test, 0, error_bound(heads, kEpsilon));

    const Tensor mask = random_integers(DType::boolean, {batch, heads.length}, seed, 0, 1);
    std::memset(mask.mutable_data(), 0, heads.length);  // The first entry has no key at all.
    test.inputs[Attention::kKeyMask] = mask;
    expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
  }
}

TEST(Attention, HugeScoresPickOneKeyAndStayFinite) {
  const Heads heads = {"", 300, 1, 1, 1};
  Case test = {heads.op(Attention::kNoCache), random_inputs(heads, {1, heads.length}, 1)};
  test.inputs[Attention::kQueries] = random_floats({1, heads.length, 1}, 2, -1e30f, 1e30f);
  expect_matches_reference(test, kEpsilon);
}

}  // namespace
}  // namespace nybble::test
