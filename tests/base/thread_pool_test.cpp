#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <chrono>
#include <cmath>
#include <ctime>
#include <functional>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/task_board.h"

namespace nybble {
namespace {

using namespace std::chrono_literals;

// Whether every task ran once, alone in a slot below `threads`.
bool runs_each_task_once(int threads, int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  std::vector<std::atomic<bool>> busy(threads);
  std::atomic<bool> shared_a_slot = false;
  parallel_for(threads, tasks, [&](int64_t task, int slot) {
    if (busy.at(slot).exchange(true)) shared_a_slot = true;
    ++runs.at(task);
    if (task % 256 == 255) std::this_thread::yield();
    busy[slot] = false;
  });
  return !shared_a_slot && std::ranges::all_of(runs, [](int count) { return count == 1; });
}

// Runs one task for each thread. None ends until all have begun, so workers must take part.
bool threads_meet(int threads, TaskBody then = [](int64_t, int) {}) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  std::atomic<int> arrived = 0;
  parallel_for(threads, threads, [&](int64_t task, int slot) {
    ++arrived;
    while (arrived < threads && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(100us);
    then(task, slot);
  });
  return std::chrono::steady_clock::now() < deadline;
}

TEST(ThreadPool, RunsEachTaskOnceWithAnyNumberOfThreads) {
  for (const int threads : {1, 2, 3, 40}) {
    for (const int64_t tasks : {0, 1, 2, 39, 41, 3000}) {
      EXPECT_TRUE(runs_each_task_once(threads, tasks)) << threads << " threads, " << tasks << " tasks";
    }
  }
}

TEST(ThreadPool, ThreadsThatRunTogetherHaveTheirOwnSlots) {
  std::vector<std::atomic<int>> users(5);
  ASSERT_TRUE(threads_meet(5, [&](int64_t, int slot) { ++users.at(slot); }));
  for (const int count : users) EXPECT_EQ(count, 1);
}

TEST(ThreadPool, ManyShortJobsOfChangingSizeNeverStall) {
  for (int job = 0; job < 2000; ++job)
    ASSERT_TRUE(runs_each_task_once(job % 3 == 0 ? 64 : 2 + job % 61, 1 + job % 131));
}

struct CountedWrites : std::atomic<uint64_t> {
  static inline int64_t writes = 0;
  static inline int64_t reads = 0;

  using atomic::atomic;
  uint64_t load() const { return ++reads, atomic::load(); }
  void store(uint64_t value, std::memory_order /*order*/ = {}) { ++writes, atomic::store(value); }
  bool compare_exchange_weak(uint64_t& seen, uint64_t value) { return ++writes, compare_exchange_strong(seen, value); }
};

TEST(TaskBoard, SharedWritesAndReadsGrowLinearlyWithTheTeam) {
  constexpr int kTasksEach = 2;
  for (const int members : {4, 16, 64, 256}) {
    const auto board = std::make_unique<TaskBoard<CountedWrites>>();
    CountedWrites::writes = CountedWrites::reads = 0;
    const Posting job = board->post(int64_t{kTasksEach} * members, members);
    std::vector<int> runs(job.tasks);
    // Each member's first task starts the next member, so that all work at once, as on so many cores.
    const std::function<void(int)> work = [&](int member) {
      board->work(board->posted_after(0).value(), member, member == 0 ? members : 3, [&](int64_t task) {
        ++runs.at(task);
        if (task == int64_t{kTasksEach} * member && member + 1 < members) work(member + 1);
      });
    };
    work(0);
    EXPECT_TRUE(board->is_finished());
    EXPECT_EQ(std::ranges::count(runs, 1), job.tasks);
    EXPECT_LE(CountedWrites::writes, 3 + (kTasksEach + 1) * members);
    EXPECT_LE(CountedWrites::reads, 20 * members);
  }
}

TEST(TaskBoard, ALateMemberTakesNothingOfALaterJob) {
  const auto board = std::make_unique<TaskBoard<>>();
  const Posting first = board->post(6, 3);
  board->work(first, 0, 3, [](int64_t) {});
  ASSERT_TRUE(board->is_finished());
  board->post(2, 2);
  board->work(first, 2, 3, [](int64_t task) { ADD_FAILURE() << task; });
  EXPECT_FALSE(board->is_finished());
}

TEST(ThreadPool, WorkersRoundAsTheCallerDoes) {
  const auto thirds = [] {
    std::vector<float> results(3);
    EXPECT_TRUE(threads_meet(3, [&](int64_t task, int) {
      const volatile float three = 3;
      results[task] = 1 / three;
    }));
    return results;
  };
  const std::vector<float> nearest = thirds();
  std::fesetround(FE_DOWNWARD);
  const std::vector<float> downward = thirds();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(downward, std::vector<float>(3, std::nextafter(nearest[0], 0.0f)));
  EXPECT_EQ(thirds(), nearest);
}

TEST(ThreadPool, RethrowsFromTheCallerOrAWorkerAndCarriesOn) {
  for (const int failing : {0, 2}) {
    const auto body = [&](int64_t, int slot) {
      if (slot == failing) throw std::domain_error("failed");
    };
    EXPECT_THROW(threads_meet(3, body), std::domain_error);
    EXPECT_TRUE(threads_meet(3));
  }
}

TEST(ThreadPool, CallsMayBeNestedAndConcurrent) {
  std::atomic<int> successes = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller =
        std::jthread([&] { parallel_for(3, 100, [&](int64_t, int) { successes += runs_each_task_once(3, 50); }); });
  }
  callers.clear();
  EXPECT_EQ(successes, 400);
}

TEST(ThreadPool, IdleWorkersSleepAndWakeAgain) {
  ASSERT_TRUE(threads_meet(4));
  std::this_thread::sleep_for(100ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 200) << "CPU time while idle";
  EXPECT_TRUE(threads_meet(4));
}

TEST(ThreadPool, AForkedChildGetsWorkersOfItsOwn) {
  ASSERT_TRUE(threads_meet(3));
  EXPECT_EXIT(_exit(threads_meet(3) ? 0 : 1), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(threads_meet(3));
}

TEST(Cancellation, RefusesASecondRunAndLeavesTheFirstAlone) {
  Cancellation cancellation;
  const auto run_nothing = [&] { cancellation.run("model", [] {}); };
  cancellation.run("model", [&] {
    std::jthread([&] { EXPECT_THROW(run_nothing(), Error); }).join();
    EXPECT_TRUE(cancellation.cancel());
  });
  EXPECT_NO_THROW(run_nothing());
}

}  // namespace
}  // namespace nybble
