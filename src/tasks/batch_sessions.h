#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tasks/model_use.h"

namespace nybble::tasks {

// Runs a graph on independent batches. Where there are enough, each thread takes whole ones, so that none waits for
// another after every step, and activations stay in one core's cache. For one thread at a time.
class BatchSessions {
 public:
  using RunBatch = FunctionRef<void(runtime::Session& session, size_t batch)>;

  // The graph must outlive it.
  explicit BatchSessions(const TaskGraph& graph);

  // With all the threads.
  runtime::Session& shared() { return *shared_; }
  // How many batches can run at once. A device takes one, and a limit on memory leaves room for only one.
  int width() const { return static_cast<int>(own_.size()); }
  // `sizes` tell the batches' work, and must not rise. `run_batch` may be called from several threads at once.
  void run(std::span<const int64_t> sizes, RunBatch run_batch);

 private:
  const TaskGraph& graph_;
  std::unique_ptr<runtime::Session> shared_;
  std::vector<std::unique_ptr<runtime::Session>> own_;
};

}  // namespace nybble::tasks
