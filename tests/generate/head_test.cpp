// tests/oracles/head_cases.py writes the models, and transformers' logits.
#include <gmock/gmock.h>

#include "base/elements.h"
#include "formats/npy.h"
#include "generate/head_predictor.h"
#include "runtime/small_llama.h"

namespace nybble::generate {
namespace {

using testing::FloatNear;
using testing::Pointwise;

constexpr int64_t kKnownTokens = 20;
// Sums of 64 terms near 1, through some thirty products.
constexpr float kHeadTolerance = 64 * 30 * std::numeric_limits<float>::epsilon();

class Head : public testing::TestWithParam<std::tuple<const char*, const char*>> {
 protected:
  static Tensor stored(const char* name) { return read_npy(map_file(folder() / name)); }
  static std::filesystem::path folder() { return std::filesystem::path(NYBBLE_HEADS) / std::get<0>(GetParam()); }

  // As the engine leaves a text: read but for its last token.
  void read(std::span<const TokenId> text) {
    const runtime::Advance advance = {.sequence = &sequence_,
                                      .tokens = text.first(text.size() - 1).subspan(sequence_.length()),
                                      .hidden = &state_.head.hidden};
    decoder_.advance({&advance, 1});
  }

  test::Logits predict(std::span<const TokenId> text, int64_t guessed = 0) {
    const std::span<float> logits = predictor_.predict(state_, text, guessed);
    return {logits.begin(), logits.end()};
  }

  test::SharedModel model_ = std::make_shared<runtime::Model>(
      open_model_source(folder().string() + std::get<1>(GetParam())), Options{.context = 2000, .chunk = 7});
  runtime::Decoder decoder_{model_};
  runtime::Sequence sequence_{model_};
  HeadPredictor predictor_{model_};
  DraftState state_;
};

TEST_P(Head, MatchesTransformersAfterWrongGuessesToo) {
  const test::Tokens text = to_vector<TokenId>(stored("tokens.npy"));
  const Tensor wanted = stored("logits.npy");
  test::Tokens wrong(text.begin(), text.begin() + 9);
  read(wrong);
  wrong.insert(wrong.end(), {5, 6, 7});
  predict(wrong, 3);

  read(std::span(text).first(kKnownTokens));
  const int64_t vocabulary = wanted.shape()[1];
  for (const int64_t guessed : {0, 1, 3, 2}) {
    EXPECT_THAT(predict(std::span(text).first(kKnownTokens + guessed), guessed),
                Pointwise(FloatNear(kHeadTolerance), wanted.values<float>().subspan(guessed * vocabulary, vocabulary)))
        << guessed << " guessed";
  }
}

TEST_P(Head, KeepsToTheEndOfALongText) {
  std::minstd_rand generator(1);
  test::Tokens text = {4};
  while (std::ssize(text) < kMostHeadPositions + 400) {
    for (int token = 0; token < 90; ++token) text.push_back(static_cast<TokenId>(generator() % 60));
    read(text);
    ASSERT_THAT(predict(text), testing::Not(testing::IsEmpty()));
    ASSERT_LE(state_.head.rows + kMostGuesses, kMostHeadPositions);
    ASSERT_GE(state_.head.rows, std::min(std::ssize(text) - 1, runtime::HiddenStates::kKept));
  }
}

INSTANTIATE_TEST_SUITE_P(Families, Head,
                         testing::Combine(testing::Values("qwen3_5_moe", "glm4_moe_lite"),
                                          testing::Values("", ".gguf")));

}  // namespace
}  // namespace nybble::generate
