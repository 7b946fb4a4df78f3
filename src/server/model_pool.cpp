#include "server/model_pool.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace nybble::server {
namespace {

// NAME=MODEL, unless that is a path. Otherwise a local model goes by the last part of its path.
std::pair<std::string, std::string> name_and_location(const std::string& given) {
  std::error_code ignored;
  if (std::filesystem::exists(given, ignored)) {
    const std::filesystem::path path = std::filesystem::absolute(given).lexically_normal();
    return {(path.has_filename() ? path : path.parent_path()).filename().string(), given};
  }
  const size_t sign = given.find('=');
  if (sign == std::string::npos || sign == 0) return {given, given};
  return {given.substr(0, sign), given.substr(sign + 1)};
}

// Before its first load, only its files tell. Of a model in several, nothing is known.
int64_t likely_bytes(const ModelSource& source, int64_t unknown) {
  if (!source.file.bytes.empty()) return std::ssize(source.file.bytes);
  const std::optional<Blob> weights = source.open_beside("model.safetensors");
  return weights ? std::ssize(weights->bytes) : unknown;
}

// Runs `work` without the lock, and has it again afterwards, even if that throws.
template <class Work>
auto unlocked(std::unique_lock<std::mutex>& lock, const Work& work) {
  const auto relock = [](std::unique_lock<std::mutex>* held) { held->lock(); };
  lock.unlock();
  const std::unique_ptr<std::unique_lock<std::mutex>, decltype(relock)> guard(&lock, relock);
  return work();
}

}  // namespace

ModelPool::ModelPool(const std::vector<std::string>& models, ModelLoading loading, const ServerOptions& options)
    : loading_(std::move(loading)), options_(options), budget_(loading_.memory_limit) {
  // Only weights count then, so the rest is left for KV caches and other programs.
  if (budget_ == 0) budget_ = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 3 * 2;
  if (models.empty()) fail("there is no model to serve. Name one.");
  for (const std::string& given : models) {
    auto [name, location] = name_and_location(given);
    if (std::ranges::count(entries_, name, &Entry::name) != 0)
      fail("two models are named '{}'. Name them apart, as in NAME=MODEL.", printable(name));
    entries_.push_back({{std::move(name)}, std::move(location)});
  }
  std::promise<void> first_load;
  first_load_ = first_load.get_future();
  thread_ = std::thread(&ModelPool::run, this, std::move(first_load));
}

ModelPool::~ModelPool() {
  {
    const Lock lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
  // Their jobs give the models back as they go.
  for (Entry& entry : entries_) entry.model.reset();
}

void ModelPool::log(const std::string& line) const {
  if (options_.on_log) options_.on_log(line);
}

std::vector<ModelPool::Listing> ModelPool::list() const {
  const Lock lock(mutex_);
  return {entries_.begin(), entries_.end()};
}

size_t ModelPool::index_of(const std::string& name) const {
  if (entries_.size() == 1 || name.empty()) return 0;
  auto found = std::ranges::find(entries_, name, &Entry::name);
  if (found == entries_.end()) found = std::ranges::find(entries_, name, &Entry::location);
  if (found != entries_.end()) return found - entries_.begin();
  throw ApiError(404, fmt::format("there is no model '{}'. /v1/models lists them.", printable(name.substr(0, 100))),
                 "model_not_found", "model");
}

void ModelPool::attach(Entry& entry, ApiRequest& request) {
  ++entry.users;
  entry.last_use = ++uses_;
  request.model_name = entry.name;
  request.model = {entry.model.get(), [this, &entry](ServedModel* /*model*/) {
                     const Lock lock(mutex_);
                     entry.last_use = ++uses_;
                     if (--entry.users == 0 && entry.is_leaving) changed_.notify_all();
                   }};
}

void ModelPool::lend(size_t index, RequestPointer request, std::function<void(RequestPointer)> then) {
  Lock lock(mutex_);
  Entry& entry = entries_[index];
  if (!entry.is_loaded || entry.is_leaving) {
    waiters_.push_back({index, std::move(request), std::move(then)});
    return changed_.notify_all();
  }
  attach(entry, *request);
  lock.unlock();
  then(std::move(request));
}

void ModelPool::run(std::promise<void> first_load) {
  Lock lock(mutex_);
  try {
    unlocked(lock, [&] {
      for (const Entry& entry : std::span(entries_).subspan(1)) loading_.open(entry.location, /*needs_weights=*/false);
    });
    load(entries_.front(), lock);
    is_ready_ = true;
    first_load.set_value();
  } catch (const std::exception&) {
    return first_load.set_exception(std::current_exception());
  }
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || !waiters_.empty(); });
    if (is_stopping_) return;
    serve_waiters(lock);
  }
}

// The first in line, and all that wait for the same model.
void ModelPool::serve_waiters(Lock& lock) {
  std::erase_if(waiters_, [](const Waiter& waiter) { return waiter.request->exchange->is_abandoned(); });
  if (waiters_.empty()) return;
  const size_t index = waiters_.front().index;
  Entry& entry = entries_[index];
  std::optional<ApiError> failure;
  try {
    if (!entry.is_loaded) load(entry, lock);
  } catch (const std::exception&) {
    failure = ApiError::current(500);
    unlocked(lock, [&] { log(fmt::format("cannot load {}: {}", entry.name, failure->what())); });
  }
  std::vector<Waiter> served;
  for (Waiter& waiter : waiters_) {
    if (waiter.index != index) continue;
    if (!failure) attach(entry, *waiter.request);
    served.push_back(std::move(waiter));
  }
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.index == index; });
  unlocked(lock, [&] {
    for (Waiter& waiter : served) failure ? waiter.request->refuse(*failure) : waiter.then(std::move(waiter.request));
    served.clear();
  });
}

void ModelPool::load(Entry& entry, Lock& lock) {
  ModelSource source = unlocked(lock, [&] { return loading_.open(entry.location, /*needs_weights=*/true); });
  if (entries_.size() > 1)
    make_room(entry.bytes ? *entry.bytes : unlocked(lock, [&] { return likely_bytes(source, budget_); }), lock);
  std::unique_ptr<ServedModel> model = unlocked(lock, [&] {
    const auto open_draft = [&](const std::string& name) { return loading_.open(name, /*needs_weights=*/true); };
    auto loaded = std::make_unique<ServedModel>(loading_.compile(std::move(source)), open_draft, options_.parallel,
                                                entries_.size() > 1);
    log(fmt::format("loaded {}", entry.name));
    return loaded;
  });
  make_room(entry.bytes.emplace(model->bytes()), lock);
  entry.task = model->task();
  entry.most_tokens = model->most_tokens();
  entry.model = std::move(model);
  entry.is_loaded = true;
  entry.last_use = ++uses_;
}

void ModelPool::make_room(int64_t bytes, Lock& lock) {
  while (true) {
    int64_t total = bytes;
    Entry* oldest = nullptr;
    const auto rank = [](const Entry& entry) { return std::pair(entry.users > 0, entry.last_use); };
    for (Entry& entry : entries_) {
      if (!entry.is_loaded) continue;
      total += entry.bytes.value();
      if (oldest == nullptr || rank(entry) < rank(*oldest)) oldest = &entry;
    }
    if (total <= budget_ || oldest == nullptr) return;
    oldest->is_leaving = true;
    changed_.wait(lock, [&] { return oldest->users == 0 || is_stopping_; });
    if (is_stopping_) fail("the server is stopping.");
    oldest->is_loaded = oldest->is_leaving = false;
    std::unique_ptr<ServedModel> leaving = std::move(oldest->model);
    unlocked(lock, [&] {
      leaving.reset();
      log(fmt::format("unloaded {}", oldest->name));
    });
  }
}

}  // namespace nybble::server
