// Sequences and the decoder, on small Llamas with random weights.
#include <fmt/format.h>

#include <cstring>
#include <random>

#include "base/cpu_features.h"
#include "base/elements.h"
#include "runtime/small_llama.h"
#include "support/files.h"

namespace nybble::test {
namespace {

bool is_same(std::span<const float> a, std::span<const float> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

// Five sequences that share a prefix grow, shrink and fork at random, in one batch. Whatever logits they are given must
// be those of the whole text, read alone on one thread.
void expect_same_bits(Options options, int64_t length, uint32_t seed) {
  std::minstd_rand generator(seed);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(generator() % end); };
  options.threads = 1;
  options.chunk = kContext;
  const SharedModel plain = load_llama(options);
  const int64_t shared = length - 30;
  std::vector<Tokens> texts(5, random_tokens(length, generator));
  std::vector<Logits> expected;
  for (Tokens& text : texts) {
    std::ranges::copy(random_tokens(length - shared, generator), text.begin() + shared);
    expected.push_back(read_afresh(plain, text, length));
  }
  ASSERT_FALSE(is_same(expected[0], expected[1]));

  for (const auto& [chunk, threads] : {std::pair{1, 1}, {13, 4}, {0, 3}}) {
    SCOPED_TRACE(fmt::format("chunks of {} on {} threads", chunk, threads));
    options.threads = threads;
    options.chunk = chunk;
    const SharedModel model = load_llama(options);
    Decoder decoder(model);
    std::vector<Sequence> sequences(texts.size(), Sequence(model));
    feed(decoder, sequences[0], std::span(texts[0]).first(shared - 9), 0);
    std::fill(sequences.begin() + 1, sequences.end() - 1, sequences[0]);

    for (int round = 0; round < 8; ++round) {
      std::vector<Logits> logits(texts.size());
      std::vector<Advance> advances;
      for (size_t i = 0; i < texts.size(); ++i) {
        if (below(4) == 0) sequences[i].truncate(sequences[i].length() - below(20));
        const int64_t count = std::min(below(2) == 0 ? 1 : below(17), length - sequences[i].length());
        logits[i].resize(below(count + 1) * kVocabulary);
        advances.push_back({&sequences[i], std::span(texts[i]).subspan(sequences[i].length(), count), logits[i]});
      }
      std::ranges::shuffle(advances, generator);
      decoder.advance(advances);
      for (size_t i = 0; i < texts.size(); ++i) {
        const auto so_far = std::span(expected[i]).first(sequences[i].length() * kVocabulary);
        ASSERT_TRUE(is_same(logits[i], so_far.last(logits[i].size()))) << "sequence " << i << " in round " << round;
      }
    }
  }
}

TEST(Decoder, GivesTheSameBitsWhateverTheBatchChunkThreadsAndCache) {
  const std::vector<Options> recipes = {{.bits = 4, .uniform = true},
                                        {},
                                        {.bits = 3, .group = 16, .symmetric = true},
                                        {.bits = 8, .group = Options::kPerChannel},
                                        {.bits = 5, .precision = Precision::high},
                                        {.precision = Precision::low}};
  if (std::getenv("NYBBLE_TEST_SAMPLE") != nullptr) return expect_same_bits(recipes[0], 44, 1);
  uint32_t seed = 0;
  for (Options options : recipes) {
    for (const Isa isa : kAllIsas) {
      if (!missing_features(isa).empty()) continue;
      options.isa = name_of(isa);
      SCOPED_TRACE(fmt::format("{} bits on {}, seed {}", options.bits, options.isa, ++seed));
      // The longer texts part just before the end of a page.
      expect_same_bits(options, seed % 3 == 0 ? 44 : kPagePositions + 24, seed);
    }
  }
}

TEST(Decoder, RereadsASequenceThatCrossesTheSwitchOfLongRope) {
  const SharedModel model = load_llama({}, R"(, "rope_scaling": {"rope_type": "longrope", "factor": 4,
    "original_max_position_embeddings": 8, "short_factor": [1, 1, 1, 1], "long_factor": [2, 3, 4, 5]})");
  std::minstd_rand generator(1);
  const Tokens text = random_tokens(11, generator);
  Decoder decoder(model);
  Sequence sequence(model);
  for (const int64_t length : {7, 8, 9, 10, 11, 6, 10}) {
    sequence.truncate(length - 1);
    const auto prefix = std::span(text).first(length);
    EXPECT_TRUE(is_same(feed(decoder, sequence, prefix.subspan(sequence.length())), read_afresh(model, prefix)))
        << length;
  }
}

TEST(Decoder, FreesWhatAWindowHasPassedAndReadsItAgainIfNeedBe) {
  const SharedModel model = load_windowed({.context = 4000, .chunk = 100});
  std::minstd_rand generator(1);
  const Tokens text = random_tokens(4000, generator);
  Decoder decoder(model);
  Sequence sequence(model);
  const Logits at_the_end = feed(decoder, sequence, text);
  EXPECT_TRUE(is_same(at_the_end, read_afresh(load_windowed({.context = 4000, .chunk = 4000}), text)));
  const auto held = [&](size_t kind) {
    return std::ranges::count_if(sequence.pages(), [&](const PageSet& pages) { return pages[kind] != nullptr; });
  };
  EXPECT_LE(held(0), 3);
  EXPECT_EQ(held(1), 16);
  EXPECT_LT(model->kv_bytes(4000), 12 * model->cache_layout().page_bytes());

  for (const int64_t length : {3800, 600, 0}) {
    sequence.truncate(length);
    EXPECT_EQ(sequence.cached(), length == 3800 ? length : 0);
    const auto prefix = std::span(text).first(length + 2);
    EXPECT_TRUE(is_same(feed(decoder, sequence, prefix.last(2)), read_afresh(model, prefix))) << length;
  }
}

TEST(Decoder, ReadsAChunkAtATime) {
  const SharedModel model = load_llama({.chunk = 4});
  std::minstd_rand generator(1);
  const Tokens text = random_tokens(14, generator);
  Decoder decoder(model);
  Sequence sequence(model);
  sequence.append(text);
  Logits logits(kVocabulary);
  const Advance advance = {.sequence = &sequence, .logits = logits};
  std::vector<int64_t> unread;
  while (decoder.read_chunk({&advance, 1})) unread.push_back(sequence.unread());
  EXPECT_EQ(unread, (std::vector<int64_t>{10, 6, 2, 0}));
  EXPECT_TRUE(is_same(logits, read_afresh(model, text)));
}

TEST(Decoder, RefusesABadStepAndChangesNothing) {
  const SharedModel model = load_llama({.context = 6});
  Decoder decoder(model);
  Sequence good(model);
  Sequence other(model);
  Sequence foreign(load_llama());
  const Tokens three = {1, 2, 3};
  Logits room(2 * kVocabulary);
  const auto beside_good = [&](Sequence& sequence, const Tokens& tokens, size_t logits = 0) {
    return [&, tokens, logits] {
      decoder.advance(std::vector<Advance>{{&good, three, {}}, {&sequence, tokens, std::span(room).first(logits)}});
    };
  };
  EXPECT_THAT(beside_good(other, Tokens(7)), fails_with("7 tokens", "context of 6", "--context"));
  EXPECT_THAT(beside_good(other, {kVocabulary}), fails_with("no token 75"));
  EXPECT_THAT(beside_good(other, {-1}), fails_with("no token -1"));
  EXPECT_THAT(beside_good(other, {1}, 2 * kVocabulary), fails_with("room for 150 logits"));
  EXPECT_THAT(beside_good(other, {1}, 1), fails_with("multiple of 75"));
  EXPECT_THAT(beside_good(good, {1}), fails_with("twice"));
  EXPECT_THAT(beside_good(foreign, {1}), fails_with("another model"));
  EXPECT_EQ(good.length() + other.length(), 0);
}

TEST(Decoder, HoldsATiedEmbeddingOnceAtEveryWidth) {
  for (const int bits : {0, 2, 3, 4, 5, 6, 8}) {
    const SharedModel model = load_llama({.bits = bits, .uniform = true});
    const Plan& plan = model->program().plan;
    std::vector<const std::byte*> tables;
    for (const Step& step : plan.segments[0].steps) {
      if (!step.weights || step.weights->shape.rows != kVocabulary) continue;
      EXPECT_EQ(step.weights->code.bits, bits);
      tables.push_back(model->program().weights[plan.buffers[step.reads[kWeightsInput].buffer].index].data());
    }
    ASSERT_EQ(tables.size(), 2) << bits;
    EXPECT_EQ(tables[0], tables[1]) << bits;
  }
}

TEST(Decoder, PlansNoMemoryThatGrowsWithTheContextButTheCache) {
  const SharedModel small = load_llama({.context = 1'000});
  const SharedModel large = load_llama({.context = 100'000});
  EXPECT_EQ(small->forecast({}).first_segment.arena_bytes, large->forecast({}).first_segment.arena_bytes);
}

// The same as the checkpoint's, which begins with its table.
std::vector<float> embeddings_of(std::span<const int32_t> tokens) {
  static const std::string file = random_llama_weights();
  const size_t table = sizeof(uint64_t) + load_unaligned<uint64_t>(file.data());
  std::vector<float> rows(tokens.size() * kWidth);
  for (size_t row = 0; row < tokens.size(); ++row)
    std::memcpy(&rows[row * kWidth], &file[table + tokens[row] * kWidth * sizeof(float)], kWidth * sizeof(float));
  return rows;
}

TEST(Decoder, AnEmbeddingInATokensPlaceGivesThatTokensBits) {
  std::minstd_rand generator(3);
  const Tokens text = random_tokens(800, generator);
  const SharedModel model = load_windowed({.context = 800, .chunk = 50});
  const std::span<const int32_t> all = text;
  Decoder decoder(model);
  Sequence mixed(model);
  Sequence plain(model);
  feed(decoder, mixed, all.first(7));
  const std::vector<float> rows = embeddings_of(all.subspan(7, 790));
  Logits logits[2] = {Logits(5 * kVocabulary), Logits(5 * kVocabulary)};
  const Advance advances[] = {{&mixed, all.last(3), logits[0], rows}, {&plain, all, logits[1]}};
  decoder.advance(advances);
  EXPECT_EQ(logits[0], logits[1]);

  // Behind the window, so the embeddings are read again.
  Sequence fork = mixed;
  fork.truncate(100);
  ASSERT_GT(fork.unread(), 0);
  const std::vector<float> next = embeddings_of(all.subspan(100, 5));
  const Advance again = {&fork, {}, logits[0], next};
  decoder.advance({&again, 1});
  EXPECT_EQ(logits[0], read_afresh(model, all.first(105), 5));

  const Advance ragged = {&fork, {}, {}, std::span(next).first(kWidth + 1)};
  EXPECT_THAT([&] { decoder.advance({&ragged, 1}); }, fails_with("not whole embeddings", "48"));
}

}  // namespace
}  // namespace nybble::test
