#pragma once

#include <algorithm>
#include <atomic>

#include "gpu/forwarding_device.h"

namespace nybble::test {

struct DeviceEvents {
  std::atomic<int> waits = 0;
  std::atomic<int> replays = 0;
  std::atomic<int> changed_calls = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int64_t> bytes_moved = 0;  // Between the host and the device.
  int failing_allocation = -1;
};

// Counts what it is asked to do, and may refuse one allocation.
class WatchedDevice final : public gpu::ForwardingDevice {
 public:
  WatchedDevice(std::shared_ptr<const Device> inner, DeviceEvents& events)
      : ForwardingDevice(std::move(inner)), events_(events) {}

  std::shared_ptr<const gpu::Memory> allocate(int64_t bytes) const override {
    count_allocation();
    return ForwardingDevice::allocate(bytes);
  }

  std::shared_ptr<const gpu::Memory> share(std::span<const std::byte> bytes,
                                           std::shared_ptr<const void> owner) const override {
    count_allocation();
    return ForwardingDevice::share(bytes, std::move(owner));
  }

  std::unique_ptr<gpu::Queue> make_queue(bool is_timed) const override {
    return std::make_unique<Queue>(ForwardingDevice::make_queue(is_timed), events_);
  }

 private:
  class Recording final : public gpu::ForwardingRecording {
   public:
    Recording(std::unique_ptr<gpu::Recording> inner, DeviceEvents& events)
        : ForwardingRecording(std::move(inner)), events_(events) {}

    void update(std::span<const gpu::Call> calls) override {
      for (size_t i = 0; i < calls.size(); ++i)
        events_.changed_calls += i >= calls_.size() || calls[i] != calls_[i] ? 1 : 0;
      calls_.assign(calls.begin(), calls.end());
      ForwardingRecording::update(calls);
    }

    void replay() override {
      ++events_.replays;
      ForwardingRecording::replay();
    }

   private:
    DeviceEvents& events_;
    std::vector<gpu::Call> calls_;
  };

  class Queue final : public gpu::ForwardingQueue {
   public:
    Queue(std::unique_ptr<gpu::Queue> inner, DeviceEvents& events)
        : ForwardingQueue(std::move(inner)), events_(events) {}

    void write(const gpu::Region& target, const std::byte* source) override {
      events_.bytes_moved += target.bytes;
      ForwardingQueue::write(target, source);
    }

    void read(std::byte* target, const gpu::Region& source) override {
      events_.bytes_moved += source.bytes;
      ForwardingQueue::read(target, source);
    }

    std::unique_ptr<gpu::Recording> make_recording(bool is_reused) override {
      return std::make_unique<Recording>(ForwardingQueue::make_recording(is_reused), events_);
    }

    void finish() override {
      ++events_.waits;
      ForwardingQueue::finish();
    }

   private:
    DeviceEvents& events_;
  };

  void count_allocation() const {
    if (events_.allocations++ == events_.failing_allocation) throw DeviceError("the device has no room for the test");
  }

  DeviceEvents& events_;
};

}  // namespace nybble::test
