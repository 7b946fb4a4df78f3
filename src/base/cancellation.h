#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

#include "base/function_ref.h"

namespace nybble {

// Lets a thread stop its own work for a reason that only it can look into, such as an interpreter's pending signal.
// While this exists, the thread's checks for cancellation also ask `should_stop`, about ten times a second.
class Interruption {
 public:
  // What a check then throws. It is no std::exception, so that no handler on the way recovers from it.
  struct Stop {};

  explicit Interruption(FunctionRef<bool()> should_stop);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static void check();
  // Checks as it waits.
  static void sleep(std::chrono::milliseconds duration);

 private:
  FunctionRef<bool()> should_stop_;
  int64_t last_asked_ms_;
  Interruption* outer_;
};

// Lets any thread stop the work of another. The work stops at its next `check`, and `parallel_for` makes one before
// each task.
class Cancellation {
 public:
  // Throws Cancelled, naming `subject`, if `work` is stopped. A second run meanwhile is refused.
  void run(std::string_view subject, FunctionRef<void()> work);

  // Affects only a `run` that is in progress, and says whether there is one.
  bool cancel();

  // The one whose `run` this thread is in, or else one that is never cancelled.
  static const Cancellation& current();

  void check() const {
    if (state_.load(std::memory_order_relaxed) == State::cancelled) throw Stop();
    Interruption::check();
  }

 private:
  enum class State : uint8_t { idle, running, cancelled };
  // Not an Error, so that the handlers between `check` and `run` neither reword it nor recover from it.
  struct Stop {};

  std::atomic<State> state_ = State::idle;
};

}  // namespace nybble
