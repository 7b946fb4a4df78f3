#include "gpu/drivers/emulated/driver.h"

#include <chrono>
#include <cstring>
#include <functional>
#include <utility>

#include "base/byte_count.h"
#include "base/error.h"
#include "gpu/drivers/cuda/driver.h"
#include "gpu/drivers/emulated/host_code.h"
#include "gpu/drivers/emulated/launch.h"
#include "gpu/kernel_files.h"

namespace nybble::gpu::emulated {
namespace {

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
  // `builtins` give a host's compiler what the language has, and `prelude` is the real driver's.
  EmulatedDevice(DeviceInfo info, std::string_view builtins, std::string_view prelude) : info_(std::move(info)) {
    for (const std::string_view file : {std::string_view("drivers/emulated/machine.h"),
                                        std::string_view("drivers/emulated/kernel_support.cl"), builtins, prelude})
      prelude_ += fmt::format("#line 1 \"{}\"\n{}", file, kernel_file(file));
  }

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
    return load(compile_for_host(fmt::format("{}\nEXPORT_KERNEL(kernel_{});\n", text, entry), entry), entry);
  }

  std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const override {
    return std::make_shared<HostCode>(std::string(binary), entry);
  }

  std::unique_ptr<Queue> make_queue(bool /*is_timed*/) const override {
    return std::make_unique<DeferringQueue>(info_);
  }

 private:
  DeviceInfo info_;
  std::string prelude_;
};

}  // namespace

std::vector<DeviceInfo> list_cuda_devices() {
  DeviceInfo info = cuda::common_info();
  info.backend = "cuda-emulated";
  info.name = "Emulated CUDA device";
  info.driver = "g++";
  info.is_emulated = true;
  info.compute_units = 8;
  info.memory_bytes = int64_t{8} << 30;
  return {info};
}

std::shared_ptr<const Device> open_cuda_device(size_t index) {
  return std::make_shared<EmulatedDevice>(list_cuda_devices().at(index), "drivers/emulated/cuda_builtins.cl",
                                          "drivers/cuda/prelude.cl");
}

}  // namespace nybble::gpu::emulated
