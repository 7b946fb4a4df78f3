// Memory modes, the limit, and allocations that fail.
#include "api/allocation_count.h"
#include "api/sample_models.h"

namespace nybble::test {
namespace {

using Memory = Api;

constexpr int64_t kRows = 70;

Options quantized(MemoryMode memory, int64_t limit = 0, Precision precision = Precision::normal) {
  return {.bits = 4, .uniform = true, .precision = precision, .threads = 2, .memory = memory, .memory_limit = limit};
}

int64_t peak_of(const Model& model, int64_t count = kRows) { return model.peak_bytes({{"x", {count, kWidth}}}); }
std::vector<float> answer_of(Session& session, int64_t count = kRows) {
  return floats(session.run({{"x", rows(count)}})[1]);
}

std::vector<float> answer_of(const Model& model) {
  Session session = model.session();
  return answer_of(session);
}

TEST_F(Memory, EveryModeGivesAQuantizedModelTheSameBits) {
  for (const Precision precision : {Precision::normal, Precision::high}) {
    const Model normal = load(quantized(MemoryMode::normal, 0, precision));
    const Model low = load(quantized(MemoryMode::low, 0, precision));
    const Model high = load(quantized(MemoryMode::high, 0, precision));
    EXPECT_EQ(answer_of(low), answer_of(normal));
    EXPECT_EQ(answer_of(high), answer_of(normal));
    EXPECT_LE(peak_of(low), peak_of(normal));
    EXPECT_EQ(peak_of(high) - peak_of(normal), precision == Precision::high ? kWeightBytes : kWidth * kWidth * 5 / 4);
  }
  // One row streams the codes, which a copy would only slow.
  EXPECT_EQ(peak_of(load(quantized(MemoryMode::high)), 1), peak_of(load(quantized(MemoryMode::normal)), 1));
}

TEST_F(Memory, ALimitIsRefusedWithTheLeastThatWouldDo) {
  const Model unlimited = load(quantized(MemoryMode::normal));
  const int64_t least = peak_of(unlimited);
  for (const MemoryMode memory : {MemoryMode::normal, MemoryMode::high}) {
    const Model enough = load(quantized(memory, least));
    EXPECT_EQ(peak_of(enough), least);
    EXPECT_EQ(answer_of(enough), answer_of(unlimited));

    Session session = load(quantized(memory, least - 1)).session();
    EXPECT_THAT([&] { answer_of(session); },
                fails_with("in memory", "at least " + std::to_string(least) + " bytes", "--memory-limit"));
    EXPECT_EQ(answer_of(session, 2).size(), 2 * kWidth);
    EXPECT_THAT([&] { load(quantized(memory, 1000)); }, fails_with(std::to_string(unlimited.peak_bytes())));
  }
  EXPECT_THAT([&] { load({.memory_limit = -1}); }, fails_with("--memory-limit"));
}

TEST_F(Memory, ACopyMakesWayForALargerRun) {
  const Model unlimited = load(quantized(MemoryMode::normal));
  Session session = load(quantized(MemoryMode::high, peak_of(unlimited, 4 * kRows))).session();
  EXPECT_EQ(answer_of(session), answer_of(unlimited));
  EXPECT_EQ(answer_of(session, 4 * kRows).size(), 4 * kRows * kWidth);
  EXPECT_EQ(answer_of(session), answer_of(unlimited));
}

// Whether `work` survives the failure of one allocation; nothing if it makes too few to reach that one.
template <class Work>
std::optional<bool> survives_failure(int64_t allocation, const Work& work) {
  bool survived = false;
  fail_allocation_after(allocation);
  try {
    work();
    survived = true;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the result says so.
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::HasSubstr("memory"));
  }
  return stop_failing_allocations() ? std::optional(survived) : std::nullopt;
}

TEST_F(Memory, ARunFailsCleanlyAtEachAllocationOrDoesWithoutItsCopy) {
  const std::vector<NamedTensor> inputs = {{"x", rows(kRows)}};
  for (const Precision precision : {Precision::normal, Precision::high}) {
    const std::vector<float> expected = answer_of(load(quantized(MemoryMode::normal, 0, precision)));
    std::map<MemoryMode, int> survivals;
    for (const MemoryMode memory : {MemoryMode::normal, MemoryMode::high}) {
      for (int64_t allocation = 0;; ++allocation) {
        Session session = load(quantized(memory, 0, precision)).session();
        Outputs outputs;
        const std::optional<bool> survived = survives_failure(allocation, [&] { outputs = session.run(inputs); });
        if (!survived) break;
        survivals[memory] += *survived ? 1 : 0;
        ASSERT_EQ(*survived ? floats(outputs[1]) : answer_of(session), expected) << allocation;
      }
    }
    // The copy's memory, its owner and its place in the table.
    EXPECT_GE(survivals[MemoryMode::high], survivals[MemoryMode::normal] + 3);
  }
}

TEST_F(Memory, ALoadFailsCleanlyAtEachAllocation) {
  const Options options = {.bits = 4, .group = Options::kPerChannel, .threads = 2};
  const std::vector<float> expected = answer_of(load(options));
  const int64_t live = live_allocations();
  int64_t allocation = 0;
  for (;; ++allocation) {
    std::optional<Model> model;
    if (!survives_failure(allocation, [&] { model = load(options); }).has_value()) break;
    ASSERT_TRUE(!model || answer_of(*model) == expected) << allocation;
  }
  EXPECT_GT(allocation, 100);
  EXPECT_EQ(live_allocations(), live);
}

TEST_F(Memory, ALoadThroughTheCacheFailsCleanlyAtEachAllocation) {
  const TemporaryFolder folder;
  Options options = {.threads = 2, .cache_dir = folder.path()};
  const std::vector<float> expected = answer_of(load(options));
  EXPECT_TRUE(is_empty(folder.path())) << "by default, a model from memory is not cached";

  options.cache = CacheMode::automatic;
  for (const bool is_warm : {false, true}) {
    int survivals = 0;
    for (int64_t allocation = 0;; ++allocation) {
      for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
        ASSERT_NE(file.path().extension(), ".tmp") << allocation;
        if (!is_warm) remove(file.path());
      }
      std::optional<Model> model;
      if (!survives_failure(allocation, [&] { model = load(options); }).has_value()) break;
      survivals += model ? 1 : 0;
      ASSERT_TRUE(!model || answer_of(*model) == expected) << allocation;
    }
    EXPECT_GT(survivals, is_warm ? 0 : 100);
    EXPECT_FALSE(is_empty(folder.path()));
  }
}

}  // namespace
}  // namespace nybble::test
