#include "generate/scheduler.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "base/cancellation.h"
#include "base/thread_pool.h"
#include "generate/draft_model.h"
#include "generate/head_predictor.h"

namespace nybble::generate {
namespace {

constexpr int64_t kUsualRunningBytes = int64_t{2} << 30;
constexpr int64_t kMostTreeBytes = int64_t{1} << 30;
constexpr int64_t kFewestTreePages = 8;
// Those whose recurrent states the tree has room for besides.
constexpr int64_t kTreeTexts = 2;
// Most requests set no limit, so memory is set aside only this far ahead.
constexpr int64_t kLikelyAnswer = 256;
// Enough rows for the kernels' full speed.
constexpr int64_t kThinSlice = 64;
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

void choose_tokens(std::span<Request* const> batch, int threads, FunctionRef<void(Request&, size_t index)> choose) {
  // The logits would be lost to the other requests if this thread stopped now.
  const auto never = [] { return false; };
  const Interruption uninterrupted(never);
  parallel_for(threads, std::ssize(batch),
               [&](int64_t index, int) { failing_only(*batch[index], [&] { choose(*batch[index], index); }); });
}

// For tests, which must not depend on the clock.
bool guesses_at_any_cost() {
  const char* const setting = std::getenv("NYBBLE_GUESSING");
  return setting != nullptr && std::string_view(setting) == "always";
}

std::unique_ptr<Predictor> make_predictor(const TextModel& model) {
  const DecoderInfo& info = model.model->decoder().value();
  if (model.draft) return std::make_unique<DraftModel>(model.draft, info.vocabulary);
  return model.model->uses_prediction_head() ? std::make_unique<HeadPredictor>(model.model) : nullptr;
}

// Of the model's bytes. A prediction head has one layer and the output layer.
double predictor_share(const TextModel& model) {
  constexpr double kUsualHeadShare = 0.12;
  if (!model.draft) return kUsualHeadShare;
  return static_cast<double>(model.draft->program().weight_bytes) /
         static_cast<double>(model.model->program().weight_bytes);
}

void drop_guesses(std::span<Request* const> batch) {
  for (Request* request : batch) request->sequence()->keep_guesses(0);
}

}  // namespace

Scheduler::Scheduler(const TextModel& model)
    : model_(model.model),
      decoder_(model_),
      vocabulary_(model_->decoder().value().vocabulary),
      has_memory_limit_(model.memory_limit != 0),
      tree_(model_->cache_layout()),
      draft_(model.draft),
      predictor_(make_predictor(model)),
      is_reckless_(guesses_at_any_cost()),
      costs_(predictor_share(model)) {
  const int64_t context = model_->kv_bytes(model_->context());
  const bool is_frugal = model_->options().memory == MemoryMode::low;
  if (has_memory_limit_) {
    running_budget_ = context + model.memory_limit - model_->forecast({}).peak_bytes - model.draft_bytes();
    if (draft_) running_budget_ += draft_->kv_bytes(std::min(model_->context(), draft_->context()));
  } else {
    running_budget_ = std::max(context, is_frugal ? 0 : kUsualRunningBytes);
  }
  running_budget_ = std::min(running_budget_, model_->kv_room());
  const int64_t fewest_bytes = kFewestTreePages * model_->cache_layout().page_bytes();
  const int64_t snapshot_bytes = kTreeTexts * model_->kv_bytes(0);
  tree_budget_ = is_frugal ? 0 : std::min(std::max(context, fewest_bytes), kMostTreeBytes) + snapshot_bytes;
}

int64_t Scheduler::bytes_needed(const Request& request) const {
  const int64_t length = std::min(request.prompt_length() + request.most_tokens(), request.length() + kLikelyAnswer);
  return request.beams() * (model_->kv_bytes(length) + static_cast<int64_t>(vocabulary_) * kSamplingBytes) +
         (draft_ ? draft_->kv_bytes(length) : 0);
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
  const std::vector<Request*> batch = choose_batch(requests);
  try {
    if (model_->options().draft != "off") add_guesses(batch);
    if (!batch.empty()) run(batch);
  } catch (...) {
    drop_guesses(batch);
    throw;
  }
  step_searches(requests);
  retire_ended();
}

void Scheduler::step_searches(Requests requests) {
  std::vector<Request*> batch;
  int64_t beams = 0;
  int64_t bytes = reserved_;
  for (Request* request : requests) {
    if (request->beams() == 1 || request->progress().has_ended()) continue;
    beams += request->beams();
    bytes += bytes_needed(*request);
    if (request->search() == nullptr && (batch.empty() || (beams <= kMostRunning && bytes <= running_budget_)))
      failing_only(*request, [&] { request->begin_search(); });
    if (request->search() != nullptr) batch.push_back(request);
  }
  if (!batch.empty()) run_searches(batch);
}

void Scheduler::run_searches(Requests batch) {
  std::vector<runtime::Advance> advances;
  std::vector<size_t> starts = {0};
  for (Request* request : batch) starts.push_back(starts.back() + request->search()->beams() * vocabulary_);
  const auto logits_of = [&](size_t index) {
    return std::span(logits_).subspan(starts[index], starts[index + 1] - starts[index]);
  };
  try {
    logits_.resize(std::max(logits_.size(), starts.back()));
    for (size_t index = 0; index < batch.size(); ++index)
      batch[index]->search()->add_advances(logits_of(index), advances);
    decoder_.advance(advances);
  } catch (const std::exception&) {
    if (batch.size() == 1) return batch.front()->fail_with(std::current_exception());
    for (size_t index = 0; index < batch.size(); ++index) run_searches(batch.subspan(index, 1));
    return;
  }
  choose_tokens(batch, model_->threads(),
                [&](Request& request, size_t index) { request.take_beam_logits(logits_of(index)); });
}

int64_t Scheduler::thin_slice() const { return std::min(kThinSlice, (model_->chunk() + 1) / 2); }

std::vector<Request*> Scheduler::keep_running(Requests requests) {
  std::vector<Request*> running;
  reserved_ = 0;
  for (Request* request : requests) {
    if (request->sequence() == nullptr) continue;
    if (!running.empty() && reserved_ + bytes_needed(*request) > running_budget_) {
      retire(*request);
      continue;
    }
    running.push_back(request);
    reserved_ += bytes_needed(*request);
  }
  if (!running.empty() && tree_room() < tree_budget_) tree_.trim(tree_room());
  return running;
}

std::vector<Request*> Scheduler::choose_batch(Requests requests) {
  std::vector<Request*> running = keep_running(requests);
  std::stable_partition(running.begin(), running.end(),
                        [](Request* request) { return !request->progress().tokens.empty(); });

  std::vector<Request*> batch;
  int64_t rows = 0;
  bool has_long = false;
  const auto add = [&](Request* request) {
    if (rows >= model_->chunk() || request->sequence() == nullptr) return;
    batch.push_back(request);
    has_long |= is_long(*request->sequence());
    rows += is_long(*request->sequence()) ? thin_slice() : request->sequence()->unread();
  };
  std::ranges::for_each(running, add);
  for (Request* request : requests) {
    if (request->sequence() != nullptr || request->beams() > 1 || request->progress().has_ended()) continue;
    const bool is_full = rows >= model_->chunk() || std::ssize(batch) >= kMostRunning ||
                         reserved_ + bytes_needed(*request) > running_budget_;
    if (is_full && !batch.empty()) break;
    failing_only(*request, [&] { start(*request, !has_long); });
    add(request);
  }
  return batch;
}

// A second long prompt waits, since the first may turn out to be its prefix.
void Scheduler::start(Request& request, bool takes_long) {
  runtime::Sequence sequence = request.make_sequence();
  tree_.restore(sequence);
  if (is_long(sequence) && !takes_long) return;
  reserved_ += bytes_needed(request);
  tree_.trim(tree_room());
  request.start(std::move(sequence));
}

int64_t Scheduler::room_for_guesses(int64_t rows) const {
  const int64_t room = std::min(model_->chunk(), kMostRunning) - rows;
  if (!has_memory_limit_) return room;
  // A guess has logits, and perhaps another copy of a recurrent state.
  const int64_t bytes = 2 * static_cast<int64_t>(vocabulary_ * sizeof(float)) + model_->cache_layout().state_bytes();
  return std::min(room, (running_budget_ - reserved_ - tree_.bytes()) / bytes);
}

void Scheduler::add_guesses(Requests batch) {
  int64_t rows = 0;
  for (Request* request : batch) rows += request->sequence()->unread();
  if (rows == 0 || (rows == 1 && is_timed() && costs_.needs_plain_step())) return;
  const Outlook plain = {static_cast<double>(rows), 1 + costs_.row() * static_cast<double>(rows - 1)};
  Guessing guessing = {.costs = costs_,
                       .model = predictor_.get(),
                       .outlook = plain,
                       .rate = is_reckless_ ? -1 : plain.tokens / plain.cost * std::max(costs_.gain(), 1.0),
                       .is_timed = is_timed(),
                       .rereads_after_miss = model_->cache_layout().state_bytes() > 0};
  for (Request* request : batch) {
    request->guess(std::min(kMostGuesses, room_for_guesses(rows)), guessing);
    rows += request->sequence()->guesses();
  }
  costs_.note_outlook({guessing.outlook.tokens / plain.tokens, guessing.outlook.cost / plain.cost});
}

void Scheduler::run(Requests batch) {
  std::vector<runtime::Advance> advances;
  const runtime::Sequence& first = *batch.front()->sequence();
  const int64_t first_rows = first.unread();
  const auto start = std::chrono::steady_clock::now();
  try {
    size_t count = 0;
    for (Request* request : batch) count += (1 + request->sequence()->guesses()) * vocabulary_;
    logits_.resize(std::max(logits_.size(), count));
    float* next = logits_.data();
    for (Request* request : batch) {
      advances.push_back({.sequence = request->sequence(),
                          .logits = {next, (1 + request->sequence()->guesses()) * vocabulary_},
                          .hidden = &request->drafter().state().head.hidden});
      if (batch.size() > 1 && is_long(*request->sequence())) advances.back().most_rows = thin_slice();
      next += advances.back().logits.size();
    }
    decoder_.read_chunk(advances);
  } catch (const std::exception&) {
    return recover(batch);
  }
  if (is_timed() && batch.size() == 1 && first_rows == 1 + first.guesses() && !batch.front()->progress().tokens.empty())
    costs_.note_step(first_rows, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  choose_tokens(batch, model_->threads(), [&](Request& request, size_t index) {
    if (request.sequence()->unread() == 0) request.take_logits(advances[index].logits);
  });
  // Prompts that start while this one is read, or answered, may share its whole pages.
  for (Request* request : batch) {
    const runtime::Sequence& sequence = *request->sequence();
    if (sequence.cached() <= request->prompt_length() && sequence.cached() >= kPagePositions)
      tree_.remember(sequence, sequence.cached() / kPagePositions * kPagePositions, tree_room());
  }
}

// Within a handler. A step that fails reads nothing, so it can be tried again in parts, or with more memory.
void Scheduler::recover(Requests batch) {
  if (std::ranges::any_of(batch, [](Request* request) { return request->sequence()->guesses() > 0; })) {
    drop_guesses(batch);
    run(batch);
  } else if (batch.size() > 1) {
    for (size_t index = 0; index < batch.size(); ++index) run(batch.subspan(index, 1));
  } else if (tree_.bytes() > 0) {
    tree_.trim(0);
    run(batch);
  } else {
    batch.front()->fail_with(std::current_exception());
  }
}

void Scheduler::retire(Request& request) {
  const runtime::Sequence* sequence = request.sequence();
  if (sequence == nullptr) return request.release();
  tree_.remember(*sequence, sequence->cached(), tree_room());
  if (predictor_ && !has_memory_limit_) predictor_->remember(request.drafter().state());
  request.release();
}

}  // namespace nybble::generate
