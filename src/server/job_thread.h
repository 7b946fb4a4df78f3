#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

namespace nybble::server {

// A thread that takes turns at all the jobs it has been given, and sleeps while there are none. Destroying it drops
// them.
template <class Job>
class JobThread {
 public:
  using Jobs = std::list<std::unique_ptr<Job>>;

  // `take_turn` does a little work, and removes the jobs that have ended. They are in the order in which they came.
  explicit JobThread(std::function<void(Jobs&)> take_turn)
      : take_turn_(std::move(take_turn)), thread_([this] { run(); }) {}
  JobThread(const JobThread&) = delete;
  JobThread& operator=(const JobThread&) = delete;

  ~JobThread() {
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    has_news_.notify_one();
    thread_.join();
  }

  void submit(std::unique_ptr<Job> job) {
    const std::scoped_lock lock(mutex_);
    arrived_.push_back(std::move(job));
    has_news_.notify_one();
  }

 private:
  void run() {
    for (Jobs jobs;; take_turn_(jobs)) {
      std::unique_lock lock(mutex_);
      has_news_.wait(lock, [&] { return is_stopping_ || !jobs.empty() || !arrived_.empty(); });
      if (is_stopping_) return;
      jobs.splice(jobs.end(), arrived_);
    }
  }

  std::function<void(Jobs&)> take_turn_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  Jobs arrived_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace nybble::server
