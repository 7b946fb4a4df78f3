#include "generate/scheduler.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/thread_pool.h"

namespace nybble::generate {
namespace {

constexpr int64_t kUsualRunningBytes = int64_t{2} << 30;
constexpr int64_t kMostTreeBytes = int64_t{1} << 30;
constexpr int64_t kFewestTreePages = 8;
// Those whose recurrent states the tree has room for besides.
constexpr int64_t kTreeTexts = 2;
// Few answers are longer, and most requests set no limit.
constexpr int64_t kLikelyAnswer = 1024;
// What a request takes for its logits and its sampler, for each token of the vocabulary.
constexpr int64_t kSamplingBytes = 48;

template <class Work>
void failing_only(Request& request, const Work& work) {
  try {
    work();
  } catch (const std::exception&) {
    request.fail_with(std::current_exception());
  }
}

}  // namespace

Scheduler::Scheduler(std::shared_ptr<const runtime::Model> model)
    : model_(std::move(model)),
      decoder_(model_),
      vocabulary_(model_->decoder().value().vocabulary),
      has_memory_limit_(model_->options().memory_limit != 0),
      tree_(model_->cache_layout()) {
  const int64_t context = model_->kv_bytes(model_->context());
  const bool is_frugal = model_->options().memory == MemoryMode::low;
  if (has_memory_limit_) {
    running_budget_ = context + model_->options().memory_limit - model_->forecast({}).peak_bytes;
  } else {
    running_budget_ = std::max(context, is_frugal ? 0 : kUsualRunningBytes);
  }
  running_budget_ = std::min(running_budget_, model_->kv_room());
  const int64_t fewest_bytes = kFewestTreePages * model_->cache_layout().page_bytes();
  const int64_t snapshot_bytes = kTreeTexts * model_->kv_bytes(0);
  tree_budget_ = is_frugal ? 0 : std::min(std::max(context, fewest_bytes), kMostTreeBytes) + snapshot_bytes;
}

int64_t Scheduler::bytes_needed(const Request& request) const {
  const int64_t answer = has_memory_limit_ ? request.most_tokens() : std::min(request.most_tokens(), kLikelyAnswer);
  return model_->kv_bytes(request.prompt_length() + answer) + static_cast<int64_t>(vocabulary_) * kSamplingBytes;
}

int64_t Scheduler::tree_room() const {
  // A device's pools never shrink, so what the tree took there would be lost to the arena for good.
  const bool is_bounded = has_memory_limit_ || model_->kv_room() != INT64_MAX;
  return is_bounded ? std::clamp<int64_t>(running_budget_ - reserved_, 0, tree_budget_) : tree_budget_;
}

void Scheduler::step(Requests requests) {
  const auto retire_ended = [&] {
    for (Request* request : requests) {
      if (request->progress().has_ended()) retire(*request);
    }
  };
  retire_ended();
  if (const std::vector<Request*> batch = choose_batch(requests); !batch.empty()) run(batch);
  retire_ended();
}

std::vector<Request*> Scheduler::choose_batch(Requests requests) {
  std::vector<Request*> running;
  std::vector<Request*> waiting;
  reserved_ = 0;
  for (Request* request : requests) {
    if (request->progress().has_ended()) continue;
    (request->sequence() != nullptr ? running : waiting).push_back(request);
    if (request->sequence() != nullptr) reserved_ += bytes_needed(*request);
  }
  std::stable_partition(running.begin(), running.end(),
                        [](Request* request) { return request->sequence()->unread() == 1; });

  std::vector<Request*> batch;
  int64_t rows = 0;
  const auto add = [&](Request* request) {
    if (rows >= model_->chunk() || request->sequence() == nullptr) return;
    batch.push_back(request);
    rows += request->sequence()->unread();
  };
  std::ranges::for_each(running, add);
  for (Request* request : waiting) {
    const int64_t reserved = reserved_ + bytes_needed(*request);
    const bool is_full = rows >= model_->chunk() || std::ssize(batch) >= kMostRunning || reserved > running_budget_;
    if (is_full && !batch.empty()) break;
    reserved_ = reserved;
    failing_only(*request, [&] { start(*request); });
    add(request);
  }
  return batch;
}

void Scheduler::start(Request& request) {
  runtime::Sequence sequence(model_);
  sequence.append(request.prompt());
  tree_.restore(sequence);
  tree_.trim(tree_room());
  request.start(std::move(sequence));
}

void Scheduler::run(Requests batch) {
  std::vector<runtime::Advance> advances;
  try {
    logits_.resize(std::max(logits_.size(), batch.size() * vocabulary_));
    for (Request* request : batch)
      advances.push_back({.sequence = request->sequence(), .logits = logits_of(advances.size())});
    decoder_.read_chunk(advances);
  } catch (const std::exception&) {
    return recover(batch);
  }
  sample(batch);
  // Prompts that start while this one is read, or answered, may share its whole pages.
  for (Request* request : batch) {
    const runtime::Sequence& sequence = *request->sequence();
    if (sequence.cached() <= request->prompt_length() && sequence.cached() >= kPagePositions)
      tree_.remember(sequence, sequence.cached() / kPagePositions * kPagePositions, tree_room());
  }
}

// Within a handler. A step that fails reads nothing, so it can be tried again in parts, or with more memory.
void Scheduler::recover(Requests batch) {
  if (batch.size() > 1) {
    for (size_t index = 0; index < batch.size(); ++index) run(batch.subspan(index, 1));
  } else if (tree_.bytes() > 0) {
    tree_.trim(0);
    run(batch);
  } else {
    batch.front()->fail_with(std::current_exception());
  }
}

void Scheduler::sample(Requests batch) {
  // The logits would be lost to the other requests if this thread stopped now.
  const auto never = [] { return false; };
  const Interruption uninterrupted(never);
  parallel_for(model_->threads(), std::ssize(batch), [&](int64_t index, int) {
    Request& request = *batch[index];
    if (request.sequence()->unread() == 0) failing_only(request, [&] { request.take_logits(logits_of(index)); });
  });
}

void Scheduler::retire(Request& request) {
  const runtime::Sequence* sequence = request.sequence();
  if (sequence == nullptr) return;
  tree_.remember(*sequence, sequence->cached(), tree_room());
  request.release();
}

}  // namespace nybble::generate
