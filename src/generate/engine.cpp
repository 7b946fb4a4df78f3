#include "generate/engine.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/cancellation.h"
#include "base/error.h"
#include "generate/scheduler.h"

namespace nybble::generate {
namespace {

constexpr size_t kMostAhead = 8;
// How soon a waiting thread looks at its own reasons to stop.
constexpr std::chrono::milliseconds kPatience(50);

}  // namespace

struct Engine::Ticket {
  Request request;
  pid_t process;
  // Under the engine's lock.
  Progress news = {};
  size_t tokens_told = 0;
  bool is_abandoned = false;

  bool has_news() const { return !news.tokens.empty() || news.has_ended(); }

  void tell() {
    const Progress& progress = request.progress();
    const size_t told = std::exchange(tokens_told, progress.tokens.size());
    news.tokens.insert(news.tokens.end(), progress.tokens.begin() + told, progress.tokens.end());
    if (!progress.logprobs.empty())
      news.logprobs.insert(news.logprobs.end(), progress.logprobs.begin() + told, progress.logprobs.end());
    news.finish_reason = progress.finish_reason;
    news.failure = progress.failure;
    news.cached_tokens = progress.cached_tokens;
    news.drafted_tokens = progress.drafted_tokens;
  }
};

struct Engine::Shared {
  void step(std::unique_lock<std::mutex>& lock) {
    std::vector<Request*> requests;
    for (const std::shared_ptr<Ticket>& ticket : tickets) {
      if (ticket->is_abandoned) ticket->request.cancel();
      if (ticket->is_abandoned || ticket->news.tokens.size() < kMostAhead) requests.push_back(&ticket->request);
    }
    stepper = std::this_thread::get_id();
    lock.unlock();
    std::exception_ptr interruption;
    try {
      scheduler->step(requests);
    } catch (...) {
      interruption = std::current_exception();
    }
    lock.lock();
    stepper = {};
    for (const std::shared_ptr<Ticket>& ticket : tickets) ticket->tell();
    std::erase_if(tickets, [](const auto& ticket) {
      return ticket->news.has_ended() && !ticket->request.sequence() && !ticket->request.search();
    });
    stepped.notify_all();
    if (interruption) std::rethrow_exception(interruption);
  }

  std::unique_ptr<Scheduler> scheduler;
  std::mutex mutex;
  std::condition_variable stepped;
  std::vector<std::shared_ptr<Ticket>> tickets;
  std::thread::id stepper;
};

Engine::Engine(TextModel model) : model_(std::move(model)), process_(getpid()), shared_(std::make_unique<Shared>()) {
  shared_->scheduler = std::make_unique<Scheduler>(model_);
}

Engine::~Engine() {
  if (getpid() != process_) std::ignore = shared_.release();
}

Engine::Shared& Engine::shared() {
  const pid_t process = getpid();
  if (process == process_) return *shared_;
  const std::scoped_lock lock(fork_mutex_);
  if (process != process_) {
    auto fresh = std::make_unique<Shared>();
    const bool was_idle = shared_->stepper == std::thread::id();
    fresh->scheduler = was_idle ? std::move(shared_->scheduler) : std::make_unique<Scheduler>(model_);
    std::ignore = std::exchange(shared_, std::move(fresh)).release();
    process_ = process;
  }
  return *shared_;
}

Engine::Shared& Engine::shared_with(const Ticket& ticket) {
  Shared& state = shared();
  if (ticket.process != process_) fail("this stream was started before a fork. Start another in this process.");
  return state;
}

std::shared_ptr<Engine::Ticket> Engine::submit(Request request) {
  Shared& state = shared();
  auto ticket = std::make_shared<Ticket>(Ticket{std::move(request), process_});
  ticket->tell();
  const std::scoped_lock lock(state.mutex);
  if (!ticket->news.has_ended()) state.tickets.push_back(ticket);
  return ticket;
}

Progress Engine::take(Ticket& ticket) {
  const std::scoped_lock lock(shared_with(ticket).mutex);
  Progress news = ticket.news;
  ticket.news.tokens.clear();
  ticket.news.logprobs.clear();
  return news;
}

void Engine::advance(std::span<Ticket* const> awaited) {
  Interruption::check();
  Shared& state = shared_with(*awaited.front());
  std::unique_lock lock(state.mutex);
  if (std::ranges::any_of(awaited, &Ticket::has_news)) return;
  if (state.stepper == std::thread::id()) return state.step(lock);
  if (state.stepper == std::this_thread::get_id())
    fail("{}: this thread is in the middle of a step. Generate outside the handler.", model_.model->source().name);
  state.stepped.wait_for(lock, kPatience);
}

void Engine::abandon(Ticket& ticket) {
  if (ticket.process != getpid()) return;
  const std::scoped_lock lock(shared_->mutex);
  ticket.is_abandoned = true;
}

}  // namespace nybble::generate
