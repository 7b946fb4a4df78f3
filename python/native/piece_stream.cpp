#include "piece_stream.h"

#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/cancellation.h"
#include "base/error.h"

namespace nybble::python {

struct PieceStream::Channel {
  static constexpr size_t kMostAhead = 8;

  void put(const Generation& piece) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return pieces.size() < kMostAhead || is_closed; });
    pieces.push_back(piece);
    changed.notify_all();
  }

  void produce(GenerateOptions options) {
    options.on_piece = [this](const Generation& piece) { put(piece); };
    options.should_stop = [this] { return is_closed.load(); };
    std::exception_ptr thrown;
    try {
      // Closing also ends a wait for a download.
      const Interruption interruption(options.should_stop);
      generate(options);
    } catch (const Interruption::Stop&) {  // NOLINT(bugprone-empty-catch): nobody reads a closed stream.
    } catch (...) {
      thrown = std::current_exception();
    }
    const std::scoped_lock lock(mutex);
    failure = thrown;
    has_ended = true;
    changed.notify_all();
  }

  Generate generate;
  std::thread producer;
  std::atomic<bool> is_closed = false;

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Generation> pieces;
  std::exception_ptr failure;
  bool has_ended = false;
};

PieceStream::PieceStream(Generate generate, GenerateOptions options)
    : channel_(std::make_unique<Channel>()), process_(getpid()) {
  channel_->generate = std::move(generate);
  channel_->producer = std::thread(&Channel::produce, channel_.get(), std::move(options));
}

PieceStream::PieceStream(PieceStream&&) noexcept = default;

PieceStream::~PieceStream() {
  close();
  // The child of a fork has no producer to join, and may have a locked mutex.
  if (getpid() != process_) std::ignore = channel_.release();
}

std::optional<Generation> PieceStream::next() {
  if (getpid() != process_) fail("this stream was started before a fork. Start another in this process.");
  constexpr std::chrono::milliseconds kPatience(50);
  while (true) {
    Interruption::check();
    std::unique_lock lock(channel_->mutex);
    if (!channel_->changed.wait_for(lock, kPatience, [&] { return !channel_->pieces.empty() || channel_->has_ended; }))
      continue;
    if (channel_->pieces.empty()) {
      if (channel_->failure) std::rethrow_exception(std::exchange(channel_->failure, nullptr));
      return std::nullopt;
    }
    Generation piece = std::move(channel_->pieces.front());
    channel_->pieces.pop_front();
    channel_->changed.notify_all();
    return piece;
  }
}

void PieceStream::close() {
  if (!channel_ || getpid() != process_ || !channel_->producer.joinable()) return;
  {
    const std::scoped_lock lock(channel_->mutex);
    channel_->is_closed = true;
    channel_->changed.notify_all();
  }
  channel_->producer.join();
}

}  // namespace nybble::python
