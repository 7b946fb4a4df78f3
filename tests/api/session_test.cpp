// What sessions cost over time, and how they behave around a fork. tests/threads has them on many threads.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <random>
#include <thread>

#include "api/allocation_count.h"
#include "api/sample_models.h"
#include "base/memory.h"

namespace nybble::test {
namespace {

using namespace std::chrono_literals;

using Sessions = Api;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsSanitized = true;  // Freed memory is then held back, and times mean little.
#else
constexpr bool kIsSanitized = false;
#endif

// Without the free memory that earlier tests left in the heap, of which a run touches more or less by chance.
int64_t resident_now() {
  malloc_trim(0);
  return static_cast<int64_t>(resident_bytes());
}

// A child that hangs is ended by the alarm.
bool holds_in_a_child(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

double cpu_seconds(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec time = {};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// `run` takes sizes from 1 to `largest`. A session remembers only its last few, so most runs plan afresh.
void expect_no_growth(int largest, const std::function<void(int size)>& run) {
  const auto settle = [&] {
    for (int size = 1; size <= largest; ++size) run(size);
  };
  settle();
  const int64_t allocations = live_allocations();
  const int64_t resident = resident_now();
  std::minstd_rand generator(1);
  for (int i = 0; i < (kIsSanitized ? 500 : 10'000); ++i) run(1 + static_cast<int>(generator() % largest));
  settle();
  EXPECT_EQ(live_allocations(), allocations);
  // An emulator's own memory grows as it meets new code.
  if (kIsSanitized || NYBBLE_TEST_IS_EMULATED) return;
  EXPECT_LT(resident_now() - resident, 512 << 10);
}

TEST_F(Sessions, TenThousandRunsOfChangingShapesDoNotGrowMemory) {
  Session session = load({.bits = 4, .threads = 2}).session();
  const Tensor x = rows(100);
  expect_no_growth(100,
                   [&](int size) { session.run({{"x", Tensor::borrow(DType::float32, {size, kWidth}, x.data())}}); });
}

TEST_F(Sessions, NorDoThoseOfALanguageModel) {
  const SmallLlama llama;
  Session session = llama.load({.threads = 1}).session();
  expect_no_growth(45, [&](int size) { session.run({{"input_ids", SmallLlama::input_ids(1 + size % 2, size)}}); });
}

TEST_F(Sessions, MakeTheirStateAtTheFirstRunAndFreeItAll) {
  const Model model = load({.threads = 1});
  const std::vector<NamedTensor> inputs = {{"x", rows(5)}};
  model.session().run(inputs);
  const int64_t before = live_allocations();
  {
    const Session session = model.session();
    Session clone = session.clone();
    EXPECT_EQ(live_allocations(), before + 2);
    clone.run(inputs);
    EXPECT_GT(live_allocations(), before + 2);
  }
  EXPECT_EQ(live_allocations(), before);
}

TEST_F(Sessions, FurtherOnesAddNoWeights) {
  if (kIsSanitized) GTEST_SKIP() << "the sanitizer's own memory would count";
  constexpr int64_t kSide = 2048;
  const Chain chain(1, kSide);
  const std::vector<NamedTensor> inputs = {{"x", Tensor::zeros(DType::float32, {2, kSide})}};
  for (const int bits : {0, 8}) {
    const Model model = chain.load({.bits = bits, .threads = 2});
    std::vector<Session> sessions;
    sessions.emplace_back(model.session()).run(inputs);
    malloc_trim(0);
    const int64_t before = resident_now();
    for (int i = 0; i < 4; ++i) sessions.emplace_back(i % 2 == 0 ? model.session() : sessions[0].clone()).run(inputs);
    EXPECT_LT(resident_now() - before, model.weight_bytes() / 4) << bits << " bits";
  }
}

TEST_F(Sessions, UseNoCpuBetweenRuns) {
  Session session = load({.threads = 3}).session();
  const std::vector<NamedTensor> inputs = {{"x", rows(200)}};
  std::clock_t idle = 0;
  for (int run = 0; run < 3; ++run) {
    session.run(inputs);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(200ms);
    idle += std::clock() - before;
  }
  EXPECT_LT(idle, CLOCKS_PER_SEC / 20) << "of 0.6 s between runs";
}

TEST_F(Sessions, ACancelTakesEffectInsideALongStep) {
  if (kIsSanitized) GTEST_SKIP() << "it would take too long";
  constexpr int64_t kSide = 2048;
  const Chain chain(1, kSide);
  const std::vector<NamedTensor> inputs = {{"x", Tensor::zeros(DType::float32, {kSide, kSide})}};
  const std::vector<NamedTensor> outputs = {{"y1", Tensor::zeros(DType::float32, {kSide, kSide})}};
  Session session = chain.load({.threads = 1}).session();
  const double start = cpu_seconds();
  session.run(inputs, outputs);
  const double whole_run = cpu_seconds() - start;

  // CPU time, unlike the clock's, does not depend on what else the machine is doing.
  clockid_t runner_clock = {};
  ASSERT_EQ(pthread_getcpuclockid(pthread_self(), &runner_clock), 0);
  const double restart = cpu_seconds();
  std::atomic<double> cancelled_at = 0;
  std::jthread canceller([&] {
    while (cpu_seconds(runner_clock) < restart + whole_run / 10) std::this_thread::sleep_for(100us);
    do {
      cancelled_at = cpu_seconds(runner_clock);
    } while (!session.cancel());
  });
  const auto run_until_cancelled = [&] {
    for (;;) session.run(inputs, outputs);
  };
  EXPECT_THROW(run_until_cancelled(), Cancelled);
  EXPECT_LT(cpu_seconds() - cancelled_at, whole_run / 3);
}

TEST_F(Sessions, WorkInAChildThatWasForkedWhileOthersRan) {
  if (kIsSanitized) GTEST_SKIP() << "a fork may leave the sanitizer's own locks held";
  const SmallLlama llama;
  const Model language = llama.load({.threads = 2});
  const Model model = load({.threads = 3});
  const std::vector<NamedTensor> inputs = {{"x", rows(64)}, {"bias", blank(1).reshaped({kWidth})}};
  const std::vector<NamedTensor> ids = {{"input_ids", SmallLlama::input_ids(1, 20)}};
  Session busy = model.session();
  const std::vector<float> want = floats(busy.run(inputs)["y"]);
  const std::vector<float> logits = floats(language.session().run(ids)[0]);
  const auto all_is_right = [&] {
    return floats(busy.clone().run(inputs)["y"]) == want && floats(language.session().run(ids)[0]) == logits;
  };
  const std::jthread same_session([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) busy.run(inputs);
  });
  const std::jthread new_sessions([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_TRUE(all_is_right());
  });
  for (int i = 0; i < 20; ++i)
    ASSERT_TRUE(holds_in_a_child([&] { return all_is_right() && (i > 0 || holds_in_a_child(all_is_right)); }));
}

TEST_F(Sessions, WorkInAChildThatWasForkedWhileAnotherThreadHeldTheModelsLock) {
  if (kIsSanitized) GTEST_SKIP() << "a fork may leave the sanitizer's own locks held";
  std::atomic<bool> stalls = false;
  std::atomic<bool> is_compiling = false;
  const Model model = Model::load(std::as_bytes(std::span(file_)), {.threads = 3}, [&](const std::string&) {
    if (stalls.exchange(false)) {
      is_compiling = true;
      std::this_thread::sleep_for(100ms);
    }
    return std::optional(std::as_bytes(std::span(weights_)));
  });
  const std::vector<NamedTensor> inputs = {{"x", rows(9)}, {"bias", blank(1).reshaped({kWidth})}};
  const std::vector<float> want = floats(load().session().run(inputs)["y"]);
  const auto is_right = [&] { return floats(model.session().run(inputs)["y"]) == want; };
  stalls = true;
  const std::jthread compiler([&] { EXPECT_TRUE(is_right()); });
  const std::jthread waiter([&] { EXPECT_TRUE(is_right()); });
  while (!is_compiling) std::this_thread::sleep_for(1ms);
  EXPECT_TRUE(holds_in_a_child(is_right));
}

TEST_F(Sessions, ACallbackMayForkWhileItsOwnThreadHoldsTheModelsLock) {
  int children = 0;
  const Model model = Model::load(std::as_bytes(std::span(file_)), {}, [&](const std::string&) {
    children += holds_in_a_child([] { return true; }) ? 1 : 0;
    return std::optional(std::as_bytes(std::span(weights_)));
  });
  children = 0;
  model.session().run({{"x", rows(1)}, {"bias", blank(1).reshaped({kWidth})}});
  EXPECT_GT(children, 0);
}

}  // namespace
}  // namespace nybble::test
