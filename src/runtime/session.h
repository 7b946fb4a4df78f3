#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "runtime/logits_runner.h"
#include "runtime/model.h"
#include "runtime/runner.h"

namespace nybble::runtime {

// One user's state for running a shared Model, which is made when a run first needs it. Errors name the model.
class Session {
 public:
  // 0 threads means as many as the model's options say. It runs the main graph, unless it is given another.
  explicit Session(std::shared_ptr<const Model> model, int threads = 0, std::optional<ModelGraph> graph = {});

  // These two may be called from any thread, even during a run.
  std::unique_ptr<Session> clone() const { return std::make_unique<Session>(model_, threads_, graph_); }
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
  std::optional<ModelGraph> graph_;
  StepObserver observer_;
  Cancellation cancellation_;
  // One for each set of optional inputs that has been given.
  std::vector<std::unique_ptr<Runner>> runners_;
  std::unique_ptr<LogitsRunner> logits_runner_;  // A language model has this instead.
};

}  // namespace nybble::runtime
