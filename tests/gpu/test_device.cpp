#include "gpu/test_device.h"

#include <fmt/core.h>

#include <cstdlib>
#include <map>
#include <mutex>

#include "gpu/devices.h"
#include "gpu/forwarding_device.h"
#include "gpu/limited_device.h"

namespace nybble::test {
namespace {

class RememberingDevice final : public gpu::ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  std::shared_ptr<const gpu::Code> compile(const std::string& text, const std::string& entry) const override {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const gpu::Code>& code = codes_[text];
    if (!code) code = ForwardingDevice::compile(text, entry);
    return code;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const gpu::Code>> codes_;
};

std::shared_ptr<const gpu::Device> open_named_device() {
  const char* const backend = std::getenv("NYBBLE_TEST_BACKEND");
  const char* const index = std::getenv("NYBBLE_TEST_DEVICE");
  const auto opened = gpu::open_device(*gpu::find_driver(backend != nullptr ? backend : "opencl"),
                                       index != nullptr ? std::atoi(index) : gpu::kBestDevice);
  fmt::print("Device: {}, {}\n", opened->info().name, opened->info().driver);
  return std::make_shared<RememberingDevice>(opened);
}

}  // namespace

std::shared_ptr<const gpu::Device> device_under_test(const std::string& limits) {
  static const auto& device = *new std::shared_ptr<const gpu::Device>(open_named_device());
  return limits.empty() ? device : gpu::limit_device(device, limits);
}

}  // namespace nybble::test
