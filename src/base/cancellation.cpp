#include "base/cancellation.h"

#include <algorithm>
#include <ctime>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/fork_safe_mutex.h"

namespace nybble {
namespace {

constinit const Cancellation kNeverCancelled;
thread_local const Cancellation* current_cancellation = &kNeverCancelled;
thread_local Interruption* current_interruption = nullptr;

// A check comes before every step and task, and the exact clock would take as long as a small one of those.
int64_t coarse_milliseconds() {
#ifdef __APPLE__
  constexpr clockid_t kClock = CLOCK_MONOTONIC_RAW_APPROX;
#else
  constexpr clockid_t kClock = CLOCK_MONOTONIC_COARSE;
#endif
  timespec now{};
  clock_gettime(kClock, &now);
  return int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1'000'000;
}

}  // namespace

Interruption::Interruption(FunctionRef<bool()> should_stop)
    : should_stop_(should_stop),
      last_asked_ms_(coarse_milliseconds()),
      outer_(std::exchange(current_interruption, this)) {}

Interruption::~Interruption() { current_interruption = outer_; }

void Interruption::check() {
  constexpr int64_t kIntervalMs = 100;
  Interruption* const current = current_interruption;
  if (current == nullptr || coarse_milliseconds() - current->last_asked_ms_ < kIntervalMs) return;
  // Asking may wait for a lock whose holder is in a `fork`, which waits for this thread's mutex.
  if (ForkSafeMutex::this_thread_holds_any()) return;
  if (current->should_stop_()) throw Stop();
  current->last_asked_ms_ = coarse_milliseconds();
}

void Interruption::sleep(std::chrono::milliseconds duration) {
  constexpr std::chrono::milliseconds kNap(50);
  for (; duration.count() > 0; duration -= kNap) {
    std::this_thread::sleep_for(std::min(duration, kNap));
    check();
  }
}

void Cancellation::run(std::string_view subject, FunctionRef<void()> work) {
  struct Scope {
    Cancellation& own;
    const Cancellation* outer;
    ~Scope() {
      current_cancellation = outer;
      own.state_ = State::idle;
    }
  };
  State idle = State::idle;
  if (!state_.compare_exchange_strong(idle, State::running))
    fail("{}: another thread is running it. Give each thread its own clone().", subject);
  const Scope scope = {*this, std::exchange(current_cancellation, this)};
  try {
    work();
  } catch (const Stop&) {
    throw Cancelled(fmt::format("{}: the run was cancelled. Run it again to get its results.", subject));
  }
}

bool Cancellation::cancel() {
  State state = State::running;
  return state_.compare_exchange_strong(state, State::cancelled) || state == State::cancelled;
}

const Cancellation& Cancellation::current() { return *current_cancellation; }

}  // namespace nybble
