#include "server/generation_runner.h"

namespace nybble::server {

GenerationRunner::GenerationRunner(generate::TextModel model, int parallel)
    : engine_(std::make_shared<generate::Engine>(std::move(model))),
      parallel_(parallel),
      thread_([this](Thread::Jobs& jobs) { take_step(jobs); }) {}

void GenerationRunner::take_step(Thread::Jobs& jobs) const {
  jobs.remove_if([](const auto& job) { return job->has_ended(); });
  std::vector<generate::Stream*> streams;
  std::vector<GenerationJob*> running;
  for (const auto& job : jobs) {
    if (streams.size() == parallel_) break;
    job->add_open_streams(streams, parallel_ - streams.size());
    running.push_back(job.get());
  }
  try {
    generate::Stream::step_all(streams);
  } catch (const std::exception&) {
    for (GenerationJob* job : running) job->fail();
    return;
  }
  for (GenerationJob* job : running) {
    try {
      job->deliver();
    } catch (const std::exception&) {
      job->fail();
    }
  }
}

}  // namespace nybble::server
