#pragma once

#include <functional>
#include <span>
#include <vector>

#include "server/api_request.h"
#include "server/job_thread.h"
#include "tasks/batch_sessions.h"
#include "text/text_pair.h"

namespace nybble::server {

struct EncoderJob {
  RequestPointer request;
  std::vector<text::EncodedText> texts;
  // Given the results of all the texts, in their order.
  std::function<JsonTree(std::span<const float> results)> reply;

  std::vector<float> results = {};
  size_t taken = 0;  // Texts that have been moved to a batch.
  bool has_ended = false;
};

// Runs one encoder on a thread of its own. Each batch has texts from all the requests that wait, so that a large one
// holds up no other.
class EncoderRunner {
 public:
  using Compute =
      std::function<void(tasks::BatchSessions&, std::span<const text::EncodedText>, std::span<float> results)>;

  // `compute` gives `width` values for each text.
  EncoderRunner(const tasks::TaskGraph& graph, int64_t width, Compute compute);

  void submit(std::unique_ptr<EncoderJob> job) { thread_.submit(std::move(job)); }

 private:
  using Thread = JobThread<EncoderJob>;
  struct Share {
    EncoderJob* job;
    size_t first;  // In the batch.
    size_t count;
  };

  void run_batch(Thread::Jobs& jobs);
  void run_shares(std::span<const Share> shares, std::span<const text::EncodedText> batch);

  tasks::BatchSessions sessions_;
  size_t width_;
  Compute compute_;
  Thread thread_;
};

}  // namespace nybble::server
