// Experts and recurrent layers. Models test how a state goes from one run to the next.
#include <fmt/format.h>

#include "base/elements.h"
#include "conformance/layers.h"
#include "conformance/mixture_cases.h"
#include "conformance/random_blocks.h"
#include "conformance/suites.h"

namespace nybble::conformance {
namespace {

void route_takes_the_highest_ranks_and_the_first_of_equals(Subject& subject) {
  uint32_t seed = 0;
  for (const auto& [experts, chosen] : {std::pair{1, 1}, {5, 5}, {37, 3}, {256, 8}}) {
    const Tensor ranks = random_integers(DType::int32, {9, experts}, ++seed, -6, 6).to(DType::float32);
    ranks.mutable_values<float>()[0] = kNan;
    subject.expect_matches_reference({Route{chosen}, {ranks, random_floats(ranks.shape(), seed)}});
  }
}

Weights random_matrix(const WeightShape& shape, uint32_t seed) {
  return Weights::from_floats(random_floats({shape.size()}, seed), shape);
}

void experts_multiply_each_row_by_its_own_matrices(Subject& subject) {
  uint32_t seed = 0;
  for (const ExpertSizes& sizes :
       {ExpertSizes{1, 5, 2, 256, 37}, {3, 1, 1, 256, 1}, {7, 9, 4, 512, 8, false}, {70, 3, 2, 256, 19}}) {
    const auto expect_right = [&](const std::function<Weights(const WeightShape&, uint32_t)>& matrix) {
      if (++seed % 5 != 1 && subject.is_sample()) return;
      const Case test = experts_case(sizes, matrix, seed);
      const Note note(subject, fmt::format("{} rows of {}", sizes.rows, test.weights.value().format.text()));
      double bound = 0;
      double roundings = 0;
      for (const Weights& expert : test.weights.value().stack) {
        bound = std::max(bound, error_bound(test, expert, ""));
        roundings = std::max(roundings, error_bound(test, expert, "", 1));
      }
      subject.expect_matches_reference(test, 0, bound, roundings);
    };
    expect_right(random_matrix);
    for (const char* type : {"Q4_K", "Q8_0", "MXFP4", "IQ2_XS", "F8_E4M3"})
      expect_right(
          [&](const WeightShape& shape, uint32_t own) { return random_blocks(*find_block_type(type), shape, own); });
  }
}

void short_conv_starts_each_sequence_from_zeros(Subject& subject) {
  uint32_t seed = 0;
  for (const int64_t taps : {2, 4, 16}) {
    for (const auto& [rows, split, channels] : {std::array{1, 0, 1}, {5, 2, 37}, {70, 33, 300}})
      subject.expect_matches_reference(short_conv_case(rows, split, channels, taps, ++seed), 0,
                                       4 * kEpsilon * static_cast<double>(taps));
  }
}

void recurrence_follows_both_rules(Subject& subject) {
  uint32_t seed = 0;
  for (const RecurrentHeads& heads : {RecurrentHeads{1, 1, 1, 1}, {2, 6, 7, 37}, {1, 2, 128, 64}}) {
    for (const auto& [rows, split] : {std::pair{1, 0}, {41, 19}}) {
      for (const bool has_delta_rule : {false, true}) {
        const Recurrence op = {.has_delta_rule = has_delta_rule, .tiles_heads = ++seed % 3 == 0};
        subject.expect_matches_reference(recurrence_case(op, rows, split, heads, seed), 0, 32 * kEpsilon);
      }
    }
  }
}

}  // namespace

std::vector<Suite> mixture_suites() {
  return {
      {"Route", "TakesTheHighestRanksAndTheFirstOfEquals", route_takes_the_highest_ranks_and_the_first_of_equals},
      {"Experts", "MultiplyEachRowByItsOwnMatrices", experts_multiply_each_row_by_its_own_matrices},
      {"ShortConv", "StartsEachSequenceFromZeros", short_conv_starts_each_sequence_from_zeros},
      {"Recurrence", "FollowsBothRules", recurrence_follows_both_rules},
  };
}

}  // namespace nybble::conformance
