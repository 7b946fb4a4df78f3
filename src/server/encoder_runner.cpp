#include "server/encoder_runner.h"

#include <algorithm>

namespace nybble::server {
namespace {

// Enough for texts of one length to meet, and few enough that a request which comes meanwhile hardly waits.
constexpr size_t kTokensInTurn = 4096;

}  // namespace

EncoderRunner::EncoderRunner(const tasks::TaskGraph& graph, int64_t width, Compute compute)
    : sessions_(graph),
      width_(width),
      compute_(std::move(compute)),
      thread_([this](Thread::Jobs& jobs) { run_batch(jobs); }) {}

void EncoderRunner::run_batch(Thread::Jobs& jobs) {
  std::vector<text::EncodedText> batch;
  std::vector<Share> shares;
  for (const auto& job : jobs) {
    job->has_ended = job->request->exchange->is_abandoned();
    if (job->has_ended) continue;
    Share& share = shares.emplace_back(Share{job.get(), batch.size(), 0});
    size_t tokens = 0;
    for (; job->taken < job->texts.size() && tokens <= kTokensInTurn / jobs.size(); ++share.count)
      tokens += batch.emplace_back(std::move(job->texts[job->taken++])).tokens.size();
    job->request->metrics.count_encoded(static_cast<int64_t>(tokens));
  }
  if (!shares.empty()) run_shares(shares, batch);
  jobs.remove_if([](const auto& job) { return job->has_ended; });
}

// A batch that fails is tried again in parts, so that only the request at fault does.
void EncoderRunner::run_shares(std::span<const Share> shares, std::span<const text::EncodedText> batch) {
  const size_t first = shares.front().first;
  const size_t count = shares.back().first + shares.back().count - first;
  std::vector<float> results(count * width_);
  try {
    compute_(sessions_, batch.subspan(first, count), results);
  } catch (const std::exception&) {
    if (shares.size() == 1) {
      shares.front().job->has_ended = true;
      return shares.front().job->request->refuse(ApiError::current(500));
    }
    for (const Share& share : shares) run_shares({&share, 1}, batch);
    return;
  }
  for (const auto& [job, own_first, own_count] : shares) {
    const std::span<const float> own = std::span(results).subspan((own_first - first) * width_, own_count * width_);
    job->results.insert(job->results.end(), own.begin(), own.end());
    job->has_ended = job->taken == job->texts.size();
    if (job->has_ended) job->request->respond(job->reply(job->results));
  }
}

}  // namespace nybble::server
