// Small helpers for writing a Launch.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/memory.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "plan/backend.h"
#include "plan/chain.h"

namespace nybble::cpu {

// Lays out a step's scratch memory: a part that all threads share, then a part for each thread.
class Scratch {
 public:
  template <class T>
  struct Shared {
    int64_t offset = 0;
  };
  template <class T>
  struct Private {
    int64_t offset = 0;
  };

  explicit Scratch(int threads) : threads_(threads) {}

  // No more threads take part than there are tasks.
  void set_task_count(int64_t tasks) { threads_ = static_cast<int>(std::min<int64_t>(threads_, tasks)); }

  template <class T>
  Shared<T> add_shared(int64_t count) {
    return {std::exchange(shared_bytes_, shared_bytes_ + padded<T>(count))};
  }
  template <class T>
  Private<T> add_private(int64_t count) {
    return {std::exchange(private_bytes_, private_bytes_ + padded<T>(count))};
  }

  template <class T>
  T* get(const Arguments& arguments, Shared<T> part) const {
    return reinterpret_cast<T*>(arguments.scratch + part.offset);
  }
  template <class T>
  T* get(const Arguments& arguments, Private<T> part, int slot) const {
    return reinterpret_cast<T*>(arguments.scratch + shared_bytes_ + slot * private_bytes_ + part.offset);
  }

  int slots() const { return threads_; }
  int64_t bytes() const { return shared_bytes_ + threads_ * private_bytes_; }

 private:
  template <class T>
  static int64_t padded(int64_t count) {
    return round_up(count * static_cast<int64_t>(sizeof(T)), kAlignment);  // NOLINT(bugprone-sizeof-expression)
  }

  int threads_;
  int64_t shared_bytes_ = 0;
  int64_t private_bytes_ = 0;
};

// A layer's or a chain's arguments, with another address for one input.
class ArgumentsWith {
 public:
  ArgumentsWith(const Arguments& original, size_t input, const void* address) : arguments_(original) {
    std::ranges::copy(original.inputs, inputs_.begin());
    inputs_[input] = static_cast<const std::byte*>(address);
    arguments_.inputs = inputs_;
  }
  ArgumentsWith(const ArgumentsWith&) = delete;
  ArgumentsWith& operator=(const ArgumentsWith&) = delete;
  ~ArgumentsWith() = default;

  const Arguments& operator*() const { return arguments_; }

 private:
  std::array<const std::byte*, kLongestChain * Conv::kInputCount> inputs_{};
  Arguments arguments_;
};

// A task shorter than this costs more to hand over than it saves.
constexpr int64_t kLeastTaskCycles = 8'000;
// Enough that a thread which falls behind can be helped.
constexpr int64_t kTasksPerThread = 8;

// Cuts `count` like items into ranges for threads.
class Ranges {
 public:
  Ranges() = default;
  Ranges(int64_t count, int64_t cycles_each, int threads, int64_t most_per_task = INT64_MAX)
      : count_(count), threads_(threads) {
    const int64_t least = divide_up(kLeastTaskCycles, std::max<int64_t>(cycles_each, 1));
    const int64_t wanted = threads == 1 ? count : std::max(least, divide_up(count, threads * kTasksPerThread));
    per_task_ = std::max<int64_t>(1, std::min({wanted, count, most_per_task}));
  }

  int64_t tasks() const { return divide_up(count_, per_task_); }

  // Calls body(first, count, slot).
  template <class Body>
  void run(const Body& body) const {
    parallel_for(threads_, tasks(), [&](int64_t task, int slot) {
      body(task * per_task_, std::min(per_task_, count_ - task * per_task_), slot);
    });
  }

 private:
  int64_t count_ = 0;
  int64_t per_task_ = 1;
  int threads_ = 1;
};

// A Launch from a callable that takes the Arguments.
template <class Run>
std::unique_ptr<Launch> make_launch(Run run, int64_t scratch_bytes = 0) {
  class Callable final : public Launch {
   public:
    Callable(Run callable, int64_t bytes) : run_(std::move(callable)), bytes_(bytes) {}
    int64_t scratch_bytes() const override { return bytes_; }
    void run(const Arguments& arguments) const override { run_(arguments); }

   private:
    Run run_;
    int64_t bytes_;
  };
  return std::make_unique<Callable>(std::move(run), scratch_bytes);
}

}  // namespace nybble::cpu
