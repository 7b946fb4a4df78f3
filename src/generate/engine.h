#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "base/fork_safe_mutex.h"
#include "generate/request.h"

namespace nybble::generate {

// Runs the requests of any number of threads in shared steps. It has no thread of its own: a thread that waits for a
// token takes the next step for everyone, unless another is doing so.
class Engine {
 public:
  // A request with what its owner has been told of it. The rest is for the thread that steps.
  struct Ticket;

  explicit Engine(TextModel model);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  const TextModel& model() const { return model_; }

  std::shared_ptr<Ticket> submit(Request request);
  // What has happened since the last call. A request pauses while a few of its tokens are not taken.
  Progress take(Ticket& ticket);
  // Returns after one step, by this thread or another, or sooner: at once if one of these has something to take.
  void advance(std::span<Ticket* const> awaited);
  void abandon(Ticket& ticket);

 private:
  struct Shared;

  // The child of a `fork` gets its own, since threads that it lacks may have held the lock or waited.
  Shared& shared();
  Shared& shared_with(const Ticket& ticket);

  const TextModel model_;
  ForkSafeMutex fork_mutex_;
  std::atomic<pid_t> process_;
  std::unique_ptr<Shared> shared_;
};

}  // namespace nybble::generate
