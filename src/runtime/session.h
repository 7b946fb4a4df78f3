#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "runtime/executor.h"
#include "runtime/logits_runner.h"
#include "runtime/model.h"
#include "runtime/output_recycler.h"

namespace nybble::runtime {

// Runs a program on named tensors, which it checks. For one thread at a time.
class Runner {
 public:
  // The program and the platform must outlive it. It runs the main plan, unless it is given one of the companions.
  Runner(const Program& program, Platform& platform, int threads, const Plan* companion = nullptr);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const Plan& plan() const { return plan_; }
  void observe(StepObserver observer) { state_.observer = std::move(observer); }
  // For a language model's program. They must outlive the runs.
  void use_caches(std::span<const KvCache* const> caches) { state_.caches = caches; }

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);
  // Fills `outputs`, which may be only some of them.
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);

 private:
  void bind_inputs(std::span<const NamedTensor> inputs);

  const Plan& plan_;
  RunState state_;
  Executor executor_;
  std::vector<const std::byte*> input_addresses_;
  std::vector<GrowingBuffer> unwanted_outputs_;
  std::vector<OutputRecycler> new_outputs_;
};

// One user's state for running a shared Model, which is made when a run first needs it. Errors name the model.
class Session {
 public:
  // 0 threads means as many as the model's options say.
  explicit Session(std::shared_ptr<const Model> model, int threads = 0);

  // These two may be called from any thread, even during a run.
  std::unique_ptr<Session> clone() const { return std::make_unique<Session>(model_, threads_); }
  bool cancel() { return cancellation_.cancel(); }

  void observe(StepObserver observer);

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);

 private:
  Runner& runner_for(std::span<const NamedTensor> inputs);
  LogitsRunner& logits_runner();
  // Calls `run` with whichever of those suits, so that it can be cancelled.
  template <class Run>
  void with_runner(std::span<const NamedTensor> inputs, const Run& run);

  std::shared_ptr<const Model> model_;
  int threads_;
  StepObserver observer_;
  Cancellation cancellation_;
  // One for each set of optional inputs that has been given.
  std::vector<std::unique_ptr<Runner>> runners_;
  std::unique_ptr<LogitsRunner> logits_runner_;  // A language model has this instead.
};

}  // namespace nybble::runtime
