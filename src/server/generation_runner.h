#pragma once

#include "server/generation_job.h"
#include "server/job_thread.h"

namespace nybble::server {

// Takes all of one language model's steps, on a thread of its own.
class GenerationRunner {
 public:
  GenerationRunner(generate::TextModel model, int parallel);

  const std::shared_ptr<generate::Engine>& engine() const { return engine_; }
  const generate::Prompter& prompter() const { return *engine_->model().prompter; }
  void submit(std::unique_ptr<GenerationJob> job) { thread_.submit(std::move(job)); }

 private:
  using Thread = JobThread<GenerationJob>;

  void take_step(Thread::Jobs& jobs) const;

  std::shared_ptr<generate::Engine> engine_;
  size_t parallel_;
  Thread thread_;
};

}  // namespace nybble::server
