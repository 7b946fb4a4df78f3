// A CUDA device. The real driver's host code has a test of its own, on a fake library.
#include <chrono>
#include <cstring>
#include <functional>
#include <utility>

#include "base/byte_count.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/memory.h"
#include "gpu/drivers/cuda/driver.h"
#include "gpu/drivers/emulated/driver.h"
#include "gpu/drivers/emulated/launch.h"
#include "gpu/kernel_files.h"

namespace nybble::gpu::emulated {
namespace {

class HostMemory final : public Memory {
 public:
  explicit HostMemory(int64_t bytes) : Memory(bytes), bytes_(allocate(bytes)) {
    std::memset(bytes_.get(), kUnwritten, bytes);
  }

  static std::byte* address_of(const Region& region) {
    return region.memory ? static_cast<const HostMemory&>(*region.memory).bytes_.get() + region.offset : nullptr;
  }

 private:
  std::shared_ptr<std::byte> bytes_;
};

void launch(const Call& call, const DeviceInfo& device) {
  HostLaunch launch = {static_cast<const HostCode&>(*call.code), call.groups, call.group_size, {}, call.params};
  for (const Region& region : call.regions) {
    launch.insist(region.offset % device.alignment == 0 && region.texel == Texel::none,
                  "a region is not a plain, aligned one");
    launch.buffers.emplace_back(HostMemory::address_of(region), region.bytes);
  }
  launch.run(device.largest_group, device.most_local_bytes(call.dynamic_bytes > 0));
}

// Nothing happens until the host waits, so a host that forgets to gets no results.
class DeferringQueue final : public Queue {
 public:
  explicit DeferringQueue(const DeviceInfo& device) : device_(device) {}

  void write(const Region& target, const std::byte* source) override {
    work_.emplace_back([=] { std::copy_n(source, target.bytes, HostMemory::address_of(target)); });
  }

  void read(std::byte* target, const Region& source) override {
    work_.emplace_back([=] { std::copy_n(HostMemory::address_of(source), source.bytes, target); });
  }

  void copy(const Region& target, const Region& source) override {
    NYBBLE_ASSERT(target.bytes == source.bytes);
    work_.emplace_back(
        [=] { std::copy_n(HostMemory::address_of(source), source.bytes, HostMemory::address_of(target)); });
  }

  std::unique_ptr<Recording> make_recording(bool /*is_reused*/) override { return std::make_unique<CallList>(*this); }

  void finish() override {
    for (const std::function<void()>& task : std::exchange(work_, {})) task();
  }

 private:
  class CallList final : public Recording {
   public:
    explicit CallList(DeferringQueue& queue) : queue_(queue) {}

    void update(std::span<const Call> calls) override { calls_.assign(calls.begin(), calls.end()); }

    void replay() override {
      for (const Call& call : calls_)
        queue_.work_.emplace_back([call, &device = queue_.device_] { launch(call, device); });
    }

    double time() override {
      queue_.finish();
      const auto start = std::chrono::steady_clock::now();
      replay();
      queue_.finish();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }

   private:
    DeferringQueue& queue_;
    std::vector<Call> calls_;
  };

  const DeviceInfo& device_;
  std::vector<std::function<void()>> work_;
};

class EmulatedDevice final : public Device {
 public:
  explicit EmulatedDevice(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<const Memory> allocate(int64_t bytes) const override {
    try {
      return std::make_shared<HostMemory>(bytes);
    } catch (const Error&) {
      throw DeviceError(fmt::format("the device has no room for {} more", bytes_text(bytes)));
    }
  }

  std::shared_ptr<const Memory> share(std::span<const std::byte> bytes,
                                      std::shared_ptr<const void> /*owner*/) const override {
    const Region region = Region::whole(allocate(std::ssize(bytes)));
    std::ranges::copy(bytes, HostMemory::address_of(region));
    return region.memory;
  }

  std::string_view prelude() const override { return prelude_; }

  std::shared_ptr<const Code> compile(const std::string& text, const std::string& entry) const override {
    return load(compile_for_host(text, entry), entry);
  }

  std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const override {
    return std::make_shared<HostCode>(std::string(binary), entry);
  }

  std::unique_ptr<Queue> make_queue(bool /*is_timed*/) const override {
    return std::make_unique<DeferringQueue>(info_);
  }

 private:
  DeviceInfo info_;
  std::string prelude_ = joined_files(
      {"drivers/emulated/cuda_builtins.cl", "drivers/emulated/cuda_instructions.cl", "drivers/cuda/prelude.cl"});
};

}  // namespace

std::vector<DeviceInfo> list_cuda_devices() {
  DeviceInfo info = cuda::common_info(90);
  info.backend = "cuda-emulated";
  info.name = "Emulated CUDA device";
  // Binaries are kept by this name, and must not outlive a change to how they meet their host.
  info.driver = "g++, interface " + digest_of(support_text()).text().substr(0, 8);
  info.is_emulated = true;
  info.compute_units = 8;
  info.memory_bytes = int64_t{8} << 30;
  return {info};
}

std::shared_ptr<const Device> open_cuda_device(size_t index) {
  return std::make_shared<EmulatedDevice>(list_cuda_devices().at(index));
}

}  // namespace nybble::gpu::emulated
