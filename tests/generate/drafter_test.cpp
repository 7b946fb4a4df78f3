#include "generate/drafter.h"

#include <gmock/gmock.h>

#include <numeric>

#include "generate/draft_model.h"
#include "runtime/small_llama.h"

namespace nybble::generate {
namespace {

using test::Tokens;
using testing::ElementsAre;
using testing::IsEmpty;

// Costs stay as they are at first, so nothing here depends on the clock.
class Drafting : public testing::Test {
 protected:
  Tokens guess(const Tokens& text, int64_t most = kMostGuesses, DraftModel* model = nullptr) {
    Guessing guessing = {costs_, model, {1, 1}, /*rate=*/1, /*is_timed=*/false, /*rereads_after_miss=*/false};
    const std::span<const TokenId> guesses = drafter_.guess(text, sampler_, most, guessing);
    return {guesses.begin(), guesses.end()};
  }

  struct Tally {
    int64_t steps = 0;
    int64_t wasted_rows = 0;
  };

  Tally write(const Tokens& whole, size_t prompt, DraftModel* model = nullptr) {
    Tally tally;
    for (Tokens text(whole.begin(), whole.begin() + prompt); text.size() < whole.size(); ++tally.steps) {
      const Tokens guesses = guess(text, std::min<int64_t>(kMostGuesses, whole.size() - text.size() - 1), model);
      for (size_t row = 0;; ++row) {
        text.push_back(whole[text.size()]);
        drafter_.learn(text.back());
        if (row < guesses.size() && guesses[row] == text.back()) continue;
        tally.wasted_rows += static_cast<int64_t>(guesses.size() - row);
        break;
      }
    }
    return tally;
  }

  StepCosts costs_{/*draft_share=*/0.15};
  Sampler sampler_{{}, 0, test::kVocabulary};
  Drafter drafter_;
};

TEST_F(Drafting, CopiesWhatFollowedTheLongestMatch) {
  EXPECT_THAT(guess({1, 2, 3, 4, 5, 6, 7, 8, 20, 21, 5, 6, 9, 1, 2, 3, 4, 5, 6}, 2), ElementsAre(7, 8));
  EXPECT_THAT(guess({1, 2, 3}), IsEmpty());
  EXPECT_THAT(guess({1}), IsEmpty());
  EXPECT_THAT(guess(Tokens(30, 4), 3), ElementsAre(4, 4, 4));
}

TEST_F(Drafting, AQuotationTakesFewSteps) {
  Tokens text(400);
  std::iota(text.begin(), text.begin() + 200, 0);
  std::iota(text.begin() + 200, text.end(), 0);
  EXPECT_LT(write(text, 200).steps, 200 / 6);
}

TEST_F(Drafting, SoonStopsWhereMatchesMeanNothing) {
  std::minstd_rand generator(1);
  Tokens text(1100);
  for (TokenId& token : text) token = static_cast<TokenId>(generator() % 12);
  const Tally tally = write(text, 100);
  EXPECT_LT(costs_.row() * static_cast<double>(tally.wasted_rows), 0.03 * 1000);
}

TEST_F(Drafting, AModelGuessesItsOwnTextAndRestsAmongRandomTokens) {
  const test::SharedModel llama = test::load_llama();
  DraftModel model(llama, test::kVocabulary + 5);
  Tokens text = {5, 9};
  while (text.size() < 12) {
    const test::Logits logits = test::read_afresh(llama, text);
    text.push_back(static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin()));
  }
  const Tally own = write(text, 2, &model);
  EXPECT_LT(own.steps, 10);
  EXPECT_EQ(own.wasted_rows, 0);

  std::minstd_rand generator(1);
  EXPECT_GT(write(test::random_tokens(50, generator), 2, &model).wasted_rows, 0) << "It still trusts the model.";
  EXPECT_LT(costs_.row() * static_cast<double>(write(test::random_tokens(250, generator), 2, &model).wasted_rows),
            0.03 * 250);
}

TEST(StepCosts, FollowTheClockButNotOneSlowStep) {
  StepCosts costs;
  for (int step = 0; step < 40; ++step) {
    costs.note_step(1, 0.010);
    costs.note_step(5, 0.030);
  }
  EXPECT_NEAR(costs.row(), 0.5, 0.01);
  costs.note_step(5, 10);
  EXPECT_LT(costs.row(), 0.65);
}

}  // namespace
}  // namespace nybble::generate
