#include "base/cancellation.h"

#include <utility>

#include "base/error.h"

namespace nybble {
namespace {

constinit const Cancellation kNeverCancelled;
thread_local const Cancellation* current_cancellation = &kNeverCancelled;

}  // namespace

void Cancellation::run(std::string_view subject, FunctionRef<void()> work) {
  struct Scope {
    Cancellation& own;
    const Cancellation* outer;
    ~Scope() {
      current_cancellation = outer;
      own.state_ = State::idle;
    }
  };
  const Scope scope = {*this, std::exchange(current_cancellation, this)};
  state_ = State::running;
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
