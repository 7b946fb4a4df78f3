#include "conformance/attention.h"

#include <fmt/format.h>

#include <cstring>
#include "conformance/suites.h"

namespace nybble::conformance {
namespace {

void attention_without_a_cache_sees_every_key_that_the_mask_leaves(Subject& subject) {
  uint32_t seed = 0;
  for (const Heads& heads : kHeads) {
    if (heads.window != 0 || (++seed % 3 != 2 && subject.is_sample())) continue;
    const Note note(subject, heads.why);
    const int64_t batch = heads.length > 100 ? 2 : 3;
    Case test = {heads.plain(), random_inputs(heads, {batch, heads.length}, seed)};
    subject.expect_matches_reference(test, 0, error_bound(heads, kEpsilon));

    const Tensor mask = random_integers(DType::boolean, {batch, heads.length}, seed, 0, 1);
    std::memset(mask.mutable_data(), 0, heads.length);  // The first entry has no key at all.
    test.inputs[Attention::kKeyMask] = mask;
    subject.expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
  }
}

void attention_sees_only_so_far_on_each_side(Subject& subject) {
  uint32_t seed = 0;
  for (const Heads& heads : {kHeads[1], kHeads[6]}) {
    for (const auto& [behind, ahead] : {std::pair<int64_t, int64_t>{Attention::kAll, 0}, {0, 0}, {3, 3}, {260, 5}}) {
      if (++seed % 3 != 0 && subject.is_sample()) continue;
      const Note note(subject, fmt::format("{}, {} behind and {} ahead", heads.why, behind, ahead));
      Case test = {Attention{heads.plain().heads, behind, ahead}, random_inputs(heads, {2, heads.length}, seed)};
      subject.expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
      test.inputs[Attention::kKeyMask] = random_integers(DType::boolean, {2, heads.length}, seed, 0, 1);
      subject.expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
    }
  }
}

void attention_takes_other_keys_and_a_bias(Subject& subject) {
  uint32_t seed = 0;
  for (const Heads& heads : kHeads) {
    if (heads.window != 0 || (++seed % 3 != 2 && subject.is_sample())) continue;
    const Note note(subject, heads.why);
    const Heads unturned = {"", heads.length, heads.queries, heads.keys, heads.size};
    const int64_t rows = seed % 2 == 0 ? 13 : 1;
    Case test = {heads.plain(), random_inputs(unturned, {2, heads.length}, seed)};
    test.inputs[Attention::kQueries] = random_floats({2, rows, heads.queries * heads.size}, seed);
    if (!subject.is_offered(test)) continue;
    subject.expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
    for (const Shape& shape : {Shape{2, 1, 1, heads.length}, Shape{1, heads.queries, rows, heads.length}}) {
      const Tensor bias = random_floats(shape, seed, -2, 2);
      // The first row sees no key, and the others not the last ones.
      for (int64_t i = 0; i < bias.size(); ++i) {
        if (i < heads.length || i % heads.length > heads.length * 2 / 3) bias.mutable_values<float>()[i] = -kInfinity;
      }
      test.inputs[Attention::kBias] = bias;
      if (subject.is_offered(test)) subject.expect_matches_reference(test, 0, error_bound(heads, kEpsilon));
    }
  }
}

void attention_huge_scores_pick_one_key_and_stay_finite(Subject& subject) {
  const Heads heads = {"", 300, 1, 1, 1};
  Case test = {heads.plain(), random_inputs(heads, {1, heads.length}, 1)};
  test.inputs[Attention::kQueries] = random_floats({1, heads.length, 1}, 2, -1e30f, 1e30f);
  subject.expect_matches_reference(test, kEpsilon);
}

}  // namespace

std::vector<Suite> attention_suites() {
  return {
      {"Attention", "WithoutACacheSeesEveryKeyThatTheMaskLeaves",
       attention_without_a_cache_sees_every_key_that_the_mask_leaves},
      {"Attention", "SeesOnlySoFarOnEachSide", attention_sees_only_so_far_on_each_side},
      {"Attention", "TakesOtherKeysAndABias", attention_takes_other_keys_and_a_bias},
      {"Attention", "HugeScoresPickOneKeyAndStayFinite", attention_huge_scores_pick_one_key_and_stay_finite},
  };
}

}  // namespace nybble::conformance
