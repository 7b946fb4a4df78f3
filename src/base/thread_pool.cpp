#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/cancellation.h"
#include "base/fork_safe_mutex.h"
#include "base/memory.h"

namespace nybble {
namespace {

// Longer than the gaps between the steps of a run, and short enough that an idle process uses no CPU to speak of.
constexpr auto kSpinBeforeSleep = std::chrono::microseconds(300);
constexpr int kSpinsPerYield = 256;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// The rounding mode and the handling of subnormal numbers, which a host program may have changed on its own thread.
uint64_t float_controls() {
  uint64_t controls = 0;
#if defined(__x86_64__)
  controls = __builtin_ia32_stmxcsr() & 0xffc0;  // The rest are sticky flags.
#elif defined(__aarch64__)
  asm volatile("mrs %0, fpcr" : "=r"(controls));
#endif
  return controls;
}

void set_float_controls([[maybe_unused]] uint64_t controls) {
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(static_cast<uint32_t>(controls));
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(controls));
#endif
}

// Polls `done` for some microseconds, then offers the core to any thread that is waiting for it.
template <class Condition>
bool spin(const Condition& done) {
  for (int i = 0; i < kSpinsPerYield; ++i) {
    if (done()) return true;
    relax();
  }
  std::this_thread::yield();
  return false;
}

class Job {
 public:
  Job(int threads, int64_t tasks, TaskBody body) : body_(body), run_count_(std::min(threads, kMostRuns)) {
    for (int i = 0; i < run_count_; ++i) {
      runs_[i].next.store(tasks * i / run_count_, std::memory_order_relaxed);
      runs_[i].end = tasks * (i + 1) / run_count_;
    }
  }

  void work(int slot) noexcept {
    if (float_controls() != float_controls_) set_float_controls(float_controls_);
    try {
      for (int i = 0; i < run_count_; ++i) {
        Run& run = runs_[(slot + i) % run_count_];
        for (int64_t task = run.take(); task < run.end; task = run.take()) {
          cancellation_.check();
          body_(task, slot);
        }
      }
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
  }

  // Workers join in the order that they wake; the caller has slot 0.
  int take_slot() { return next_slot_.fetch_add(1, std::memory_order_relaxed); }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static constexpr int kMostRuns = 32;

  struct alignas(kAlignment) Run {
    std::atomic<int64_t> next;
    int64_t end;
    int64_t take() { return next.fetch_add(1, std::memory_order_relaxed); }
  };

  std::array<Run, kMostRuns> runs_;
  TaskBody body_;
  int run_count_;
  uint64_t float_controls_ = float_controls();  // The caller's, so that no result depends on who computed it.
  const Cancellation& cancellation_ = Cancellation::current();
  std::atomic<int> next_slot_ = 1;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
};

// A caller reserves a worker, offers it a job, and releases it once the job's tasks are all taken. An offer that the
// worker has not picked up by then is withdrawn, so nobody waits for a thread that is asleep or has no core.
class alignas(kAlignment) Worker {
 public:
  bool try_offer(Job& job) {
    State expected = State::free;
    if (!state_.compare_exchange_strong(expected, State::reserved)) return false;
    job_ = &job;
    state_ = State::offered;
    if (asleep_) {
      const std::scoped_lock lock(mutex_);
      wake_.notify_one();
    }
    return true;
  }

  void release() {
    State expected = State::offered;
    if (state_.compare_exchange_strong(expected, State::free)) return;
    while (!spin([this] { return state_ == State::reserved; })) {
    }
    state_ = State::free;
  }

  [[noreturn]] void serve() {
    for (;;) {
      await_offer();
      State expected = State::offered;
      if (!state_.compare_exchange_strong(expected, State::working)) continue;
      job_->work(job_->take_slot());
      state_ = State::reserved;
    }
  }

 private:
  enum class State : uint8_t { free, reserved, offered, working };

  void await_offer() {
    const auto offered = [this] { return state_ == State::offered; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
    while (std::chrono::steady_clock::now() < deadline) {
      if (spin(offered)) return;
    }
    // Any wake-up ends the wait, even for an offer since withdrawn: a run has begun, and more will follow.
    std::unique_lock lock(mutex_);
    asleep_ = true;
    if (!offered()) wake_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    asleep_ = false;
  }

  std::atomic<State> state_ = State::free;
  std::atomic<bool> asleep_ = false;
  Job* job_ = nullptr;
  std::mutex mutex_;
  std::condition_variable wake_;
};

class Pool {
 public:
  void run(Job& job, int helpers) {
    if (size_.load(std::memory_order_acquire) < helpers) grow(helpers);
    const int size = size_.load(std::memory_order_acquire);
    std::array<Worker*, kMostThreads> team;
    int team_size = 0;
    for (int i = 0; i < size && team_size < helpers; ++i) {
      if (workers_[i]->try_offer(job)) team[team_size++] = workers_[i];
    }
    job.work(0);
    for (int i = 0; i < team_size; ++i) team[i]->release();
  }

  // Only the forking thread exists in a child.
  void forget_workers() {
    size_ = 0;
    at_thread_limit_ = false;
  }

 private:
  void grow(int size) {
    const std::scoped_lock lock(growth_);
    while (size_ < size && !at_thread_limit_) {
      auto* const worker = new Worker;
      try {
        std::thread([worker] { worker->serve(); }).detach();
        workers_[size_] = worker;
        ++size_;
      } catch (const std::system_error&) {
        delete worker;
        at_thread_limit_ = true;  // The work gets done by the threads that there are.
      }
    }
  }

  std::array<Worker*, kMostThreads> workers_{};
  std::atomic<int> size_ = 0;
  bool at_thread_limit_ = false;
  ForkSafeMutex growth_;
};

// Its workers are never destroyed: they run until the process ends.
constinit Pool process_pool;
[[maybe_unused]] const int kPoolForkHandler = pthread_atfork(nullptr, nullptr, [] { process_pool.forget_workers(); });

}  // namespace

void parallel_for(int threads, int64_t tasks, TaskBody body) {
  const int team = static_cast<int>(std::min<int64_t>({threads, tasks, kMostThreads}));
  if (team <= 1) {
    const Cancellation& cancellation = Cancellation::current();
    for (int64_t task = 0; task < tasks; ++task) {
      cancellation.check();
      body(task, 0);
    }
    return;
  }
  Job job(team, tasks, body);
  process_pool.run(job, team - 1);
  job.rethrow();
}

}  // namespace nybble
