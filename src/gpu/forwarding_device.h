// A device and a queue that pass everything on, for wrappers that change only a little.
#pragma once

#include <utility>

#include "gpu/device.h"

namespace nybble::gpu {

class ForwardingRecording : public Recording {
 public:
  explicit ForwardingRecording(std::unique_ptr<Recording> inner) : inner_(std::move(inner)) {}

  void update(std::span<const Call> calls) override { inner_->update(calls); }
  void replay() override { inner_->replay(); }
  double time() override { return inner_->time(); }

 private:
  std::unique_ptr<Recording> inner_;
};

class ForwardingQueue : public Queue {
 public:
  explicit ForwardingQueue(std::unique_ptr<Queue> inner) : inner_(std::move(inner)) {}

  void write(const Region& target, const std::byte* source) override { inner_->write(target, source); }
  void read(std::byte* target, const Region& source) override { inner_->read(target, source); }
  void copy(const Region& target, const Region& source) override { inner_->copy(target, source); }
  std::unique_ptr<Recording> make_recording(bool is_reused) override { return inner_->make_recording(is_reused); }
  void finish() override { inner_->finish(); }

 private:
  std::unique_ptr<Queue> inner_;
};

class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(std::shared_ptr<const Device> inner) : inner_(std::move(inner)) {}

  const DeviceInfo& info() const override { return inner_->info(); }
  std::shared_ptr<const Memory> allocate(int64_t bytes) const override { return inner_->allocate(bytes); }
  std::shared_ptr<const Memory> share(std::span<const std::byte> bytes,
                                      std::shared_ptr<const void> owner) const override {
    return inner_->share(bytes, std::move(owner));
  }
  std::string_view prelude() const override { return inner_->prelude(); }
  std::shared_ptr<const Code> compile(const std::string& text, const std::string& entry) const override {
    return inner_->compile(text, entry);
  }
  std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const override {
    return inner_->load(binary, entry);
  }
  std::unique_ptr<Queue> make_queue(bool is_timed) const override { return inner_->make_queue(is_timed); }

 private:
  std::shared_ptr<const Device> inner_;
};

}  // namespace nybble::gpu
