// The parts of src/generate that need no model. tests/api/language_test.cpp has the rest.
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "generate/generation_config.h"
#include "generate/stop_strings.h"
#include "support/files.h"
#include "support/sources.h"

namespace nybble::generate {
namespace {

using test::fails_with;
using test::source_with;

constexpr float kInfinite = std::numeric_limits<float>::infinity();

std::vector<double> frequencies(const Sampling& sampling, const std::vector<float>& logits, int draws,
                                const std::vector<TokenId>& seen = {}) {
  Sampler sampler(sampling, 1, std::ssize(logits));
  for (const TokenId token : seen) sampler.remember(token);
  std::vector<double> result(logits.size());
  for (int i = 0; i < draws; ++i) {
    std::vector<float> copy = logits;
    result[sampler.sample(copy)] += 1.0 / draws;
  }
  return result;
}

TEST(Sampler, DrawsFromTheExactDistribution) {
  constexpr int kDraws = 40'000;
  // Logits are the logarithms of `odds`, and the expected probabilities are in proportion to `expected`.
  const struct {
    const char* why;
    Sampling sampling;
    std::vector<double> odds;
    std::vector<double> expected;
    std::vector<TokenId> seen;
  } cases[] = {
      {"greedy takes the first of a tie", {}, {1, 4, 4, 2}, {0, 1, 0, 0}},
      {"plain", {.temperature = 1}, {1, 4, 0, 2, 3}, {1, 4, 0, 2, 3}},
      {"cold", {.temperature = 0.5}, {1, 4, 2, 3}, {1, 16, 4, 9}},
      {"hot", {.temperature = 2}, {1, 16, 4, 9}, {1, 4, 2, 3}},
      {"nearly greedy", {.temperature = 1e-320}, {1, 4, 2, 3}, {0, 1, 0, 0}},
      {"nearly uniform", {.temperature = 1e300}, {1, 4, 0, 3}, {1, 1, 0, 1}},
      {"top-k", {.temperature = 1, .top_k = 2}, {1, 4, 2, 3}, {0, 4, 0, 3}},
      {"top-k keeps ties", {.temperature = 1, .top_k = 2}, {3, 4, 2, 3}, {3, 4, 0, 3}},
      {"top-k past the possible", {.temperature = 1, .top_k = 3}, {0, 4, 0, 3}, {0, 4, 0, 3}},
      {"top-k past the vocabulary", {.temperature = 1, .top_k = 9}, {1, 4}, {1, 4}},
      {"top-p keeps the token that crosses it", {.temperature = 1, .top_p = 0.71}, {1, 4, 2, 3}, {0, 4, 2, 3}},
      {"top-p just below", {.temperature = 1, .top_p = 0.69}, {1, 4, 2, 3}, {0, 4, 0, 3}},
      {"top-p of 0 keeps one", {.temperature = 1, .top_p = 0}, {1, 4, 2, 3}, {0, 1, 0, 0}},
      {"top-p follows temperature", {.temperature = 0.5, .top_p = 0.5}, {1, 4, 2, 3}, {0, 1, 0, 0}},
      {"top-p follows top-k", {.temperature = 1, .top_k = 2, .top_p = 0.55}, {1, 4, 2, 3}, {0, 1, 0, 0}},
      {"min-p", {.temperature = 1, .min_p = 0.45}, {1, 4, 2, 3}, {0, 4, 2, 3}},
      {"min-p of 1", {.temperature = 1, .min_p = 1}, {1, 4, 4, 3}, {0, 1, 1, 0}},
      {"min-p follows temperature", {.temperature = 0.5, .min_p = 0.45}, {1, 4, 2, 3}, {0, 16, 0, 9}},
      {"min-p follows top-p", {.temperature = 1, .top_p = 0.5, .min_p = 0.6}, {1, 4, 2, 3}, {0, 4, 0, 3}},
      {"penalty, once, by sign", {.temperature = 1, .repetition_penalty = 2}, {0.5, 9, 2}, {0.25, 3, 2}, {0, 1, 1}},
      {"penalty in a window",
       {.temperature = 1, .repetition_penalty = 2, .penalty_window = 2},
       {4, 9, 16},
       {4, 3, 4},
       {2, 0, 1, 2}},
      // The entropy of 1, 4, 2, 3 is 1.28, and the surprisals are 2.30, 0.92, 1.61 and 1.20.
      {"typical-p may drop the likeliest", {.temperature = 1, .typical_p = 0.45}, {1, 4, 2, 3}, {0, 0, 2, 3}},
      {"epsilon", {.temperature = 1, .epsilon_cutoff = 0.25}, {1, 4, 2, 3}, {0, 4, 0, 3}},
      {"epsilon follows top-k", {.temperature = 1, .top_k = 3, .epsilon_cutoff = 0.21}, {1, 4, 2, 3}, {0, 4, 2, 3}},
      {"epsilon keeps the likeliest", {.temperature = 1, .epsilon_cutoff = 0.9}, {1, 4, 2, 3}, {0, 1, 0, 0}},
      {"eta cuts at sqrt(0.36) / exp(1.28)", {.temperature = 1, .eta_cutoff = 0.36}, {1, 4, 2, 3}, {0, 4, 2, 3}},
      {"penalty when greedy", {.repetition_penalty = 2}, {1, 9, 4}, {0, 0, 1}, {1}},
  };
  for (const auto& c : cases) {
    std::vector<float> logits;
    logits.reserve(c.odds.size());
    for (const double odds : c.odds) logits.push_back(static_cast<float>(std::log(odds)));
    const std::vector<double> got = frequencies(c.sampling, logits, kDraws, c.seen);
    const double total = std::accumulate(c.expected.begin(), c.expected.end(), 0.0);
    for (size_t token = 0; token < got.size(); ++token) {
      const double p = c.expected[token] / total;
      EXPECT_NEAR(got[token], p, 4.5 * std::sqrt(p * (1 - p) / kDraws) + 1e-9) << c.why << ", token " << token;
    }
  }
}

TEST(Sampler, KeepsTheSameTokensAsSortingDoes) {
  std::mt19937 generator(7);
  for (int trial = 0; trial < 30; ++trial) {
    std::vector<float> logits(20 + 3 * trial);
    for (float& logit : logits) logit = std::uniform_real_distribution<float>(-1, 1)(generator);
    const Sampling sampling = {.temperature = 1, .top_k = trial % 2 == 0 ? 0 : 10 + trial, .top_p = 0.03 * (trial + 1)};

    std::vector<float> sorted = logits;
    std::sort(sorted.begin(), sorted.end(), std::greater());
    if (sampling.top_k != 0) sorted.resize(sampling.top_k);
    double missing = 0;
    for (const float logit : sorted) missing += sampling.top_p * std::exp(logit);
    size_t kept = 0;
    for (; missing > 0; ++kept) missing -= std::exp(sorted[kept]);

    const std::vector<double> got = frequencies(sampling, logits, 4000);
    for (size_t token = 0; token < logits.size(); ++token)
      EXPECT_EQ(got[token] > 0, logits[token] >= sorted[kept - 1]) << "trial " << trial << ", token " << token;
  }
}

// Among 256 equal tokens, the choice is the top byte of SplitMix64's output. From seed 0 those are E220A839..., and so
// on.
TEST(Sampler, GivesTheSameTokensOnEveryPlatform) {
  Sampler sampler({.temperature = 1}, 0, 256);
  std::vector<float> logits(256);
  for (const TokenId expected : {0xE2, 0x6E, 0x06, 0xF8}) EXPECT_EQ(sampler.sample(logits), expected);
}

TEST(Sampler, RefusesLogitsThatAreNoDistribution) {
  for (const double temperature : {0, 1}) {
    for (std::vector<float> logits :
         std::vector<std::vector<float>>{{NAN, 1}, {1, NAN}, {1, kInfinite}, {-kInfinite, -kInfinite}})
      EXPECT_THAT([&] { Sampler({temperature}, 0, 2).sample(logits); }, fails_with("NaN or infinite"));
  }
}

TEST(StopStrings, GiveTheSameTextHoweverItIsCut) {
  const struct {
    std::vector<std::string> stops;
    std::string text;
    std::string expected;
  } cases[] = {
      {{}, "plain", "plain"},      {{"END"}, "one END two", "one "},
      {{"END"}, "END", ""},        {{"END"}, "EN EN", "EN EN"},
      {{"aab"}, "aaaab!", "aa"},   {{"abcd", "bc"}, "xabcd", "xa"},
      {{"c", "abc"}, "xabc", "x"}, {{"\n\n", "é!"}, "éé\né!\n\n", "éé\n"},
  };
  for (const auto& c : cases) {
    for (uint32_t cuts = 0; cuts < 1U << c.text.size(); ++cuts) {
      StopStrings stops(c.stops);
      std::string got;
      for (size_t first = 0, last = 0; last < c.text.size() && !stops.found(); ++last) {
        if ((cuts >> last & 1) == 0 && last + 1 < c.text.size()) continue;
        got += stops.push(c.text.substr(first, last + 1 - first));
        first = last + 1;
      }
      ASSERT_EQ(got + stops.finish(), c.expected) << c.text << ", cut at " << cuts;
      ASSERT_EQ(stops.found(), c.expected != c.text) << c.text;
    }
  }
}

TEST(StopStrings, HoldBackNoMoreThanTheyMust) {
  StopStrings stops({"END"});
  EXPECT_EQ(stops.push("the EN"), "the ");
  EXPECT_EQ(stops.push("E"), "EN");
  EXPECT_EQ(stops.push("x"), "Ex");
}

TEST(GenerationConfig, YieldsToTheCaller) {
  const struct {
    const char* file;
    GenerateOptions options;
    Sampling expected;
  } cases[] = {
      {"{}", {}, {}},
      {"{}", {.seed = 1}, {}},
      {"{}", {.temperature = 0.7}, {.temperature = 0.7}},
      {"{}", {.top_p = 0.9}, {.temperature = 1, .top_p = 0.9}},
      {"{}", {.top_k = 0, .top_p = 1}, {}},
      {R"({"temperature": 0.6, "repetition_penalty": 1.1})", {}, {.repetition_penalty = 1.1}},
      {R"({"do_sample": true})", {}, {.temperature = 1, .top_k = 50}},
      {R"({"do_sample": true, "top_k": null, "min_p": 0.1})", {}, {.temperature = 1, .min_p = 0.1}},
      {R"({"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.8})", {.top_k = 5}, {0.6, 5, 0.8}},
      {R"({"do_sample": true, "top_k": -1})", {.temperature = 0}, {}},
  };
  const auto fields = [](const Sampling& s) {
    return std::vector{s.temperature, static_cast<double>(s.top_k), s.top_p, s.min_p, s.repetition_penalty};
  };
  for (const auto& c : cases) {
    const auto config = GenerationConfig::load(source_with({{"generation_config.json", c.file}}));
    EXPECT_EQ(fields(config.sampling_for(c.options)), fields(c.expected)) << c.file;
  }
}

TEST(GenerationConfig, RefusesValuesOutOfRange) {
  EXPECT_THAT([] { GenerationConfig::load(source_with({{"generation_config.json", R"({"top_p": 7})"}})); },
              fails_with("generation_config.json", "top_p is 7"));
  const std::pair<GenerateOptions, const char*> cases[] = {{{.max_tokens = -1}, "max_tokens"},
                                                           {{.temperature = NAN}, "temperature"},
                                                           {{.top_k = -1}, "top_k"},
                                                           {{.repetition_penalty = 0}, "repetition_penalty"},
                                                           {{.min_p = 2}, "min_p"},
                                                           {{.stop = {""}}, "stop string"},
                                                           {{.stop = {"\xC3"}}, "stop string"}};
  for (const auto& c : cases) EXPECT_THAT([&] { check_generate_options(c.first); }, fails_with(c.second));
}

}  // namespace
}  // namespace nybble::generate
