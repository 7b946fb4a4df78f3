#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include "server/served_model.h"
#include "server/server.h"

namespace nybble::server {

// The server's models. They load when they are asked for, one at a time on a thread of its own, and those that were
// used longest ago unload to make room. Any thread may use it.
class ModelPool {
 public:
  struct Listing {
    std::string name;
    bool is_loaded = false;
    // Known once it has been loaded.
    std::string task = {};
    int64_t most_tokens = 0;
  };

  // It checks that all can be found, and loads the first.
  ModelPool(const std::vector<std::string>& models, ModelLoading loading, const ServerOptions& options);
  ModelPool(const ModelPool&) = delete;
  ModelPool& operator=(const ModelPool&) = delete;
  ~ModelPool();

  const std::shared_future<void>& first_load() const { return first_load_; }
  bool is_ready() const { return is_ready_; }
  std::vector<Listing> list() const;
  // Throws a 404. With one model, any name means it; no name means the first.
  size_t index_of(const std::string& name) const;

  // Gives the request its model and calls `then`, here and now if the model is loaded. If it cannot be, the request is
  // refused.
  void lend(size_t index, RequestPointer request, std::function<void(RequestPointer)> then);

 private:
  struct Entry : Listing {
    std::string location;
    std::unique_ptr<ServedModel> model = {};
    std::optional<int64_t> bytes = {};
    int64_t users = 0;
    uint64_t last_use = 0;
    bool is_leaving = false;  // It takes no more users, so that a busy model cannot keep another out for ever.
  };
  struct Waiter {
    size_t index;
    RequestPointer request;
    std::function<void(RequestPointer)> then;
  };
  using Lock = std::unique_lock<std::mutex>;

  void run(std::promise<void> first_load);
  void serve_waiters(Lock& lock);
  void load(Entry& entry, Lock& lock);
  void make_room(int64_t bytes, Lock& lock);
  void attach(Entry& entry, ApiRequest& request);
  void log(const std::string& line) const;

  ModelLoading loading_;
  ServerOptions options_;
  int64_t budget_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Entry> entries_;
  std::deque<Waiter> waiters_;
  uint64_t uses_ = 0;
  bool is_stopping_ = false;
  std::atomic<bool> is_ready_ = false;
  std::shared_future<void> first_load_;
  std::thread thread_;
};

}  // namespace nybble::server
