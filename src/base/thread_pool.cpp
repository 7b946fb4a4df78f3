#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <new>
#include <thread>

#include "base/cancellation.h"
#include "base/cpu_count.h"
#include "base/task_board.h"

namespace nybble {
namespace {

// Longer than the gaps between the steps of a run, and short enough that an idle process uses no CPU to speak of.
constexpr auto kSpinBeforeSleep = std::chrono::microseconds(300);
// A thread that yields beside a busy process loses the rest of its turn, so it does that only in a longer gap.
constexpr auto kSpinBeforeYield = std::chrono::microseconds(40);
// After this, and as long again as its own tasks took, the worker that it waits for has probably lost its core. A
// caller that sleeps gets its own back at once, but on an idle machine waking is slow.
constexpr auto kSpinBeforeCallerSleeps = std::chrono::microseconds(60);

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

// Polls `done` for up to `most`, and from `yield_after` on offers the core to any thread that is waiting for it.
template <class Condition>
bool spin(const Condition& done, std::chrono::nanoseconds most, std::chrono::nanoseconds yield_after) {
  constexpr int kPollsPerClockRead = 64;
  const auto poll = [&] {
    for (int i = 0; i < kPollsPerClockRead; ++i) {
      if (done()) return true;
      relax();
    }
    return false;
  };
  if (poll()) return true;
  for (const auto start = std::chrono::steady_clock::now(); !poll();) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited >= most) return false;
    if (waited >= yield_after) std::this_thread::yield();
  }
  return true;
}

class Job {
 public:
  explicit Job(TaskBody body) : body_(body) {}

  void run(int64_t task, int slot) noexcept {
    if (has_failed_.load(std::memory_order_relaxed)) return;
    if (slot != 0 && float_controls() != float_controls_) set_float_controls(float_controls_);
    try {
      cancellation_.check();
      body_(task, slot);
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  TaskBody body_;
  uint64_t float_controls_ = float_controls();  // The caller's, so that no result depends on who computed it.
  const Cancellation& cancellation_ = Cancellation::current();
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
};

// One caller at a time is its member 0. The others keep their numbers, so a core gets the same tasks in every run.
class Team {
 public:
  void run(Job& job, int64_t tasks, int wanted_members) {
    if (size_ < wanted_members) grow(wanted_members);
    const int members = std::min(size_, wanted_members);
    job_ = &job;
    const Posting posting = board_.post(tasks, members);
    if (first_asleep_ < members) wake();
    const auto start = std::chrono::steady_clock::now();
    // It alone looks at every run, so that none is left over.
    board_.work(posting, 0, members, [&](int64_t task) { job.run(task, 0); });
    await_end(kSpinBeforeCallerSleeps + (std::chrono::steady_clock::now() - start));
  }

 private:
  // How many neighbours a worker asks in vain for tasks.
  static constexpr int kPatience = 3;
  static constexpr std::chrono::microseconds kAtOnce{0};

  void await_end(std::chrono::nanoseconds patience) {
    const auto is_finished = [this] { return board_.is_finished(); };
    if (spin(is_finished, patience, is_crowded_ ? kAtOnce : patience)) return;
    std::unique_lock lock(mutex_);
    is_caller_asleep_ = true;
    finished_.wait(lock, is_finished);
    is_caller_asleep_ = false;
  }

  void grow(int size) {
    if (is_at_thread_limit_) return;
    try {
      is_crowded_ = size > usable_cores();
      for (; size_ < size; ++size_) std::thread([this, member = size_] { serve(member); }).detach();
    } catch (const std::exception&) {
      is_at_thread_limit_ = true;  // The work gets done by the threads that there are.
    }
  }

  [[noreturn]] void serve(int member) {
    uint64_t seen_ticket = 0;
    for (;;) {
      const Posting posting = await_job(member, seen_ticket);
      seen_ticket = posting.first_ticket;
      board_.work(posting, member, kPatience, [&](int64_t task) { job_->run(task, member); });
      if (!is_caller_asleep_) continue;
      const std::scoped_lock lock(mutex_);
      finished_.notify_one();
    }
  }

  Posting await_job(int member, uint64_t seen_ticket) {
    std::optional<Posting> posting;
    const auto is_wanted = [&] {
      posting = board_.posted_after(seen_ticket);
      return posting && member < posting->members;
    };
    while (!spin(is_wanted, kSpinBeforeSleep, is_crowded_ ? kAtOnce : kSpinBeforeYield)) {
      // Any wake-up ends the wait, even for a job that is over: a run has begun, and more will follow.
      std::unique_lock lock(mutex_);
      first_asleep_ = std::min<int>(first_asleep_, member);
      if (!is_wanted()) wake_.wait(lock);  // NOLINT(bugprone-spuriously-wake-up-functions)
    }
    return posting.value();
  }

  void wake() {
    const std::scoped_lock lock(mutex_);
    first_asleep_ = kMostThreads;
    wake_.notify_all();
  }

  TaskBoard<> board_;
  int size_ = 1;
  bool is_at_thread_limit_ = false;
  alignas(kAlignment) Job* job_ = nullptr;
  std::atomic<int> first_asleep_ = kMostThreads;
  std::atomic<bool> is_crowded_ = false;  // It has more members than cores, so they wait for one another's.
  std::atomic<bool> is_caller_asleep_ = false;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::condition_variable wake_;
};

// Calls that overlap get a team each, while there are cores for them.
class Pool {
 public:
  // Gives whether it found any worker.
  bool try_to_run(Job& job, int threads, int64_t tasks) {
    const int members = reserve(threads, static_cast<int>(std::min<int64_t>(threads, tasks)));
    if (members == 0) return false;
    const auto place = std::ranges::find_if(places_, [](Place& each) { return !each.is_taken.exchange(true); });
    bool has_run = false;
    if (place != places_.end()) {
      if (place->team == nullptr) place->team = new (std::nothrow) Team;
      has_run = place->team != nullptr;
      if (has_run) place->team->run(job, tasks, members);
      place->is_taken.store(false, std::memory_order_release);
    }
    working_ -= members;
    return has_run;
  }

  // Only the forking thread exists in a child.
  void forget_teams() {
    working_ = 0;
    for (Place& place : places_) std::construct_at(&place);
  }

 private:
  static constexpr int kMostTeams = 16;

  struct Place {
    std::atomic<bool> is_taken = false;
    Team* team = nullptr;
  };

  // Gives 0, or from 2 to `wanted`.
  int reserve(int threads, int wanted) {
    for (int working = working_;;) {
      if (working > 0 && cores_ == 0) cores_ = usable_cores();
      const int members = std::min(wanted, std::max<int>(threads, cores_) - working);
      if (members < 2) return 0;
      if (working_.compare_exchange_weak(working, working + members)) return members;
    }
  }

  std::array<Place, kMostTeams> places_;
  std::atomic<int> working_ = 0;  // The members of all calls.
  std::atomic<int> cores_ = 0;
};

// Its teams are never destroyed: their workers run until the process ends.
constinit Pool process_pool;
[[maybe_unused]] const int kPoolForkHandler = pthread_atfork(nullptr, nullptr, [] { process_pool.forget_teams(); });

}  // namespace

void parallel_for(int threads, int64_t tasks, TaskBody body) {
  if (threads > 1 && tasks > 1) {
    Job job(body);
    if (process_pool.try_to_run(job, std::min(threads, kMostThreads), tasks)) return job.rethrow();
  }
  const Cancellation& cancellation = Cancellation::current();
  for (int64_t task = 0; task < tasks; ++task) {
    cancellation.check();
    body(task, 0);
  }
}

}  // namespace nybble
