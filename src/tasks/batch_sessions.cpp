#include "tasks/batch_sessions.h"

#include <atomic>
#include <numeric>

#include "base/thread_pool.h"

namespace nybble::tasks {
namespace {

int batches_at_once(const runtime::Model& model) {
  const Options& options = model.options();
  return model.gpu() != nullptr || options.memory_limit != 0 || options.memory == MemoryMode::low ? 1 : model.threads();
}

}  // namespace

BatchSessions::BatchSessions(const TaskGraph& graph)
    : graph_(graph), shared_(graph.make_session()), own_(batches_at_once(*graph.model())) {}

void BatchSessions::run(std::span<const int64_t> sizes, RunBatch run_batch) {
  // A batch that would take most of one thread's share would leave the others idle at the end.
  size_t first = 0;
  for (int64_t rest = std::reduce(sizes.begin(), sizes.end()); first < sizes.size(); rest -= sizes[first++]) {
    if (width() > 1 && rest >= 2 * sizes[first] * width()) break;
    run_batch(*shared_, first);
  }
  // In order, so that the small ones even out the end.
  std::atomic<size_t> next = first;
  parallel_for(width(), static_cast<int64_t>(sizes.size() - first), [&](int64_t /*task*/, int slot) {
    if (!own_[slot]) own_[slot] = graph_.make_session(1);
    run_batch(*own_[slot], next++);
  });
}

}  // namespace nybble::tasks
