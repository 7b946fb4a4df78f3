// A language model whose KV caches are on the device, against the same on the CPU.
#include <thread>

#include "gpu/test_device.h"
#include "gpu/watched_device.h"
#include "runtime/device/device_platform.h"
#include "runtime/small_llama.h"

namespace nybble::test {
namespace {

// Through two layers, whose sums of a few dozen fp32 terms come in another order.
constexpr float kLogitTolerance = 1e-4f;

SharedModel llama_on(std::shared_ptr<const gpu::Device> device, Options options = {.no_fallback = true}) {
  options.cache = CacheMode::off;
  return load_llama(options, "", std::move(device));
}

Tokens some_text(int64_t length, uint32_t seed) {
  std::minstd_rand generator(seed);
  return random_tokens(length, generator);
}

void expect_logits_of(std::span<const int32_t> text, const Logits& got) {
  static const SharedModel on_cpu = load_llama({.cache = CacheMode::off});
  EXPECT_THAT(got, testing::Pointwise(testing::FloatNear(kLogitTolerance), read_afresh(on_cpu, text)));
}

int64_t pool_pages(const SharedModel& model) {
  return dynamic_cast<runtime::DevicePlatform&>(model->platform()).kv_pools()[0].bytes() /
         model->cache_layout().kinds[0].page_bytes();
}

// Feeds one more token, and checks what follows.
void expect_to_go_on(Decoder& decoder, Sequence& sequence, int32_t token) {
  const Logits logits = feed(decoder, sequence, Tokens{token});
  expect_logits_of(sequence.tokens(), logits);
}

TEST(GpuDecoder, ATokenCostsOneWaitAndNoRecording) {
  DeviceEvents events;
  const SharedModel model = llama_on(std::make_shared<WatchedDevice>(device_under_test(), events));
  Decoder decoder(model);
  Sequence sequence(model);
  feed(decoder, sequence, some_text(kPagePositions - 4, 1));
  expect_to_go_on(decoder, sequence, 1);
  const int all_calls = events.changed_calls;
  const int allocations = events.allocations;
  events.waits = events.replays = events.changed_calls = 0;
  events.bytes_moved = 0;
  for (const int32_t token : {2, 3, 4}) expect_to_go_on(decoder, sequence, token);
  EXPECT_EQ(events.waits, 3);
  EXPECT_EQ(events.replays, 3);
  EXPECT_EQ(events.changed_calls, 0);
  EXPECT_EQ(events.allocations, allocations);
  // The logits, a number for each input, and a slot for each step that takes an index.
  EXPECT_LE(events.bytes_moved,
            3 * ((kVocabulary + DecoderInfo::kInputCount) * 4 + 4 * model->gpu()->target().device.alignment));

  // A new page changes only the two calls in each layer that touch the cache: in both recordings as they let go of the
  // old pool, and in this one again.
  expect_to_go_on(decoder, sequence, 5);
  EXPECT_EQ(events.changed_calls, 3 * 2 * 2);
  EXPECT_GT(all_calls, 40);
}

TEST(GpuDecoder, AWindowsPagesAreUsedAgain) {
  const Options options = {.context = 1100, .chunk = 100, .cache = CacheMode::off};
  const SharedModel model = load_windowed(options, device_under_test());
  const Tokens text = some_text(1100, 1);
  Decoder decoder(model);
  Sequence sequence(model);
  EXPECT_THAT(feed(decoder, sequence, text),
              testing::Pointwise(testing::FloatNear(kLogitTolerance), read_afresh(load_windowed(options), text)));
  // It needs three of the text's five at once, and the pool doubles.
  EXPECT_EQ(pool_pages(model), 4);
}

TEST(GpuDecoder, ThePoolDoublesButNotBeyondTheContextUnlessMemoryIsShort) {
  for (const MemoryMode memory : {MemoryMode::normal, MemoryMode::low}) {
    const SharedModel model = llama_on(device_under_test(), {.context = 7 * kPagePositions, .memory = memory});
    KvCache cache = model->make_kv_cache();
    std::vector<int64_t> sizes;
    for (int64_t page = 0; page < 7; ++page) {
      cache.prepare_to_write(page * kPagePositions, page * kPagePositions + 1);
      sizes.push_back(pool_pages(model));
    }
    EXPECT_EQ(sizes, (memory == MemoryMode::low ? Shape{1, 2, 3, 4, 5, 6, 7} : Shape{1, 2, 4, 4, 7, 7, 7}));
  }
}

TEST(GpuDecoder, SequencesForkTruncateAndShareSteps) {
  const SharedModel model = llama_on(device_under_test());
  Decoder decoder(model);
  Sequence first(model);
  feed(decoder, first, some_text(270, 1));
  Sequence second = first;
  second.truncate(250);
  const Tokens more = some_text(20, 2);
  Logits logits[2] = {Logits(kVocabulary), Logits(kVocabulary)};
  const Advance advances[] = {{&first, std::span(more).first(3), logits[0]}, {&second, more, logits[1]}};
  decoder.advance(advances);
  expect_logits_of(first.tokens(), logits[0]);
  expect_logits_of(second.tokens(), logits[1]);

  second = Sequence(model);  // Its pages go back to the pool.
  expect_to_go_on(decoder, second, 7);
  expect_to_go_on(decoder, first, 7);
}

TEST(GpuDecoder, ThreadsGrowThePoolUnderEachOther) {
  const SharedModel model = llama_on(device_under_test());
  std::vector<std::jthread> threads;
  for (uint32_t seed = 1; seed <= 3; ++seed) {
    threads.emplace_back([=] {
      Decoder decoder(model);
      Sequence sequence(model);
      feed(decoder, sequence, some_text(kPagePositions - 4, seed));
      for (int32_t token = 0; token < 8; ++token) expect_to_go_on(decoder, sequence, token);
    });
  }
}

TEST(GpuDecoder, EachAllocationMayFail) {
  const Tokens text = some_text(kPagePositions + 1, 1);
  for (const bool no_fallback : {false, true}) {
    int refusals = 0;
    for (int failing = 0;; ++failing) {
      SCOPED_TRACE(failing);
      DeviceEvents events = {.failing_allocation = failing};
      try {
        const auto device = std::make_shared<WatchedDevice>(device_under_test(), events);
        expect_logits_of(text, read_afresh(llama_on(device, {.no_fallback = no_fallback}), text));
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::ContainsRegex("no room for the test.*--no-fallback"));
        ++refusals;
      }
      if (events.allocations <= failing) break;
    }
    EXPECT_EQ(refusals > 0, no_fallback);
  }
}

// The first of its two layers' attention fits, and not the second's.
TEST(GpuDecoder, LayersThatDoNotFitKeepTheirCachesOnTheHost) {
  const SharedModel model = llama_on(device_under_test("memory=380000"), {.context = kContext, .chunk = 16});
  const CacheLayout& layout = model->cache_layout();
  ASSERT_TRUE(layout.of_layer(0).is_on_device);
  ASSERT_FALSE(layout.of_layer(1).is_on_device);
  EXPECT_EQ(model->forecast({}).first_segment.device.stages.size(), 1);
  Decoder decoder(model);
  Sequence sequence(model);
  feed(decoder, sequence, some_text(kContext - 3, 1));
  for (const int32_t token : {1, 2, 3}) expect_to_go_on(decoder, sequence, token);
}

TEST(GpuDecoder, ACacheThatCannotGrowIsAnErrorAndTheSequenceKeepsWhatItHad) {
  const SharedModel model = llama_on(device_under_test("memory=400000"), {.no_fallback = true, .chunk = 16});
  Decoder decoder(model);
  std::vector<Sequence> sequences;
  const auto add_sequences = [&] {
    while (sequences.size() < 20) feed(decoder, sequences.emplace_back(model), Tokens{1});
  };
  EXPECT_THAT(add_sequences, fails_with("KV cache cannot grow", "--context"));
  EXPECT_EQ(sequences.back().length(), 0);
  expect_to_go_on(decoder, sequences.front(), 2);
}

TEST(GpuDecoder, ADeviceOfAnySizeRunsTheModel) {
  const Tokens text = some_text(40, 1);
  for (const int64_t memory : {2'000, 30'000, 90'000, 150'000, 210'000, 300'000}) {
    SCOPED_TRACE(memory);
    const auto small = device_under_test(fmt::format("memory={}", memory));
    expect_logits_of(text, read_afresh(llama_on(small, {.context = 100}), text));
  }
}

TEST(GpuDecoder, WithoutAttentionTheCachesStayOnTheHost) {
  const SharedModel model = llama_on(device_under_test("broken=attention"), {});
  Decoder decoder(model);
  Sequence sequence(model);
  for (const int32_t token : {1, 2, 3}) expect_to_go_on(decoder, sequence, token);
  EXPECT_THAT(model->program().notices,
              testing::Contains(testing::ContainsRegex("layers.1.*cpu backend.*attention.*did not build")).Times(1));

  EXPECT_THAT([] { llama_on(device_under_test("broken=attention")); },
              fails_with("layers.0", "did not build", "--no-fallback"));
}

}  // namespace
}  // namespace nybble::test
