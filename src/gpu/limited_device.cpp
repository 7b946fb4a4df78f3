#include "gpu/limited_device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <sstream>

#include "base/byte_count.h"
#include "base/error.h"
#include "gpu/forwarding_device.h"

namespace nybble::gpu {
namespace {

struct Limits {
  DeviceInfo info;
  int kernel_group = INT32_MAX;
  std::string broken;  // Kernels whose names start with this do not build.
};

template <class Number>
void lower_to(Number& limit, int64_t value) {
  limit = static_cast<Number>(std::min<int64_t>(limit, value));
}

bool set_vendor(DeviceInfo& info, std::string_view name) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"other", "adreno", "mali", "intel", "amd", "nvidia", "apple"});
  const auto found = std::ranges::find(kNames, name);
  info.vendor = static_cast<Vendor>(found - kNames.begin());
  info.is_cpu = false;
  return found != kNames.end();
}

bool set_limit(Limits& limits, std::string_view name, std::string_view text) {
  DeviceInfo& info = limits.info;
  if (name == "vendor") return set_vendor(info, text);
  if (name == "broken") return !(limits.broken = text).empty();
  const std::optional<int64_t> value = parse_bytes(text);
  if (!value) return false;
  const auto lowers = [&](std::string_view known, auto& limit, int64_t least) {
    if (name == known) lower_to(limit, *value);
    return name == known && *value >= least;
  };
  lowers("local_memory", info.dynamic_bytes, 0);
  return lowers("work_group", info.largest_group, 1) || lowers("kernel_work_group", limits.kernel_group, 1) ||
         lowers("local_memory", info.local_bytes, 0) || lowers("buffer", info.largest_buffer, info.alignment) ||
         lowers("memory", info.memory_bytes, 0) || lowers("image", info.largest_image, 0) ||
         lowers("half", info.has_half, 0) || lowers("subgroups", info.has_subgroups, 0) ||
         lowers("command_buffers", info.has_command_buffers, 0) || lowers("capability", info.capability, 0) ||
         lowers("simd_matrices", info.has_simd_matrices, 0) ||
         lowers("tensor_operations", info.has_tensor_operations, 0);
}

Limits parse_limits(const DeviceInfo& info, std::string_view text) {
  Limits limits = {info};
  std::istringstream settings{std::string(text)};
  for (std::string setting; std::getline(settings, setting, ',');) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos || !set_limit(limits, setting.substr(0, equals), setting.substr(equals + 1)))
      fail("NYBBLE_GPU_LIMITS has '{}', which is not a setting such as work_group=64", printable(setting));
  }
  limits.info.has_warps = limits.info.has_warps && limits.info.has_subgroups;
  // So that nothing that was built or measured within these limits is taken for the real device's.
  limits.info.driver += fmt::format(" ({})", text);
  return limits;
}

class LimitedCode final : public Code {
 public:
  LimitedCode(std::shared_ptr<const Code> code, int limit) : inner(std::move(code)), limit_(limit) {}

  int largest_group() const override { return std::min(inner->largest_group(), limit_); }
  int64_t local_bytes() const override { return inner->local_bytes(); }
  std::string binary() const override { return inner->binary(); }

  std::shared_ptr<const Code> inner;

 private:
  int limit_;
};

int64_t texel_count(const Region& region) {
  if (region.texel == Texel::none) return 0;
  return region.bytes / (region.texel == Texel::float16 ? 8 : 16);
}

class LimitedRecording final : public ForwardingRecording {
 public:
  LimitedRecording(std::unique_ptr<Recording> inner, const DeviceInfo& info)
      : ForwardingRecording(std::move(inner)), info_(info) {}

  void update(std::span<const Call> calls) override {
    std::vector<Call> unwrapped(calls.begin(), calls.end());
    for (Call& call : unwrapped) {
      NYBBLE_ASSERT(call.group_size <= std::min(info_.largest_group, call.code->largest_group()));
      NYBBLE_ASSERT(call.code->local_bytes() <= info_.most_local_bytes(call.dynamic_bytes > 0));
      for (const Region& region : call.regions) NYBBLE_ASSERT(texel_count(region) <= info_.largest_image);
      call.code = static_cast<const LimitedCode&>(*call.code).inner;
    }
    ForwardingRecording::update(unwrapped);
  }

 private:
  const DeviceInfo& info_;
};

class LimitedQueue final : public ForwardingQueue {
 public:
  LimitedQueue(std::unique_ptr<Queue> inner, const DeviceInfo& info) : ForwardingQueue(std::move(inner)), info_(info) {}

  std::unique_ptr<Recording> make_recording(bool is_reused) override {
    return std::make_unique<LimitedRecording>(ForwardingQueue::make_recording(is_reused && info_.has_command_buffers),
                                              info_);
  }

 private:
  const DeviceInfo& info_;
};

class LimitedDevice final : public ForwardingDevice {
 public:
  LimitedDevice(std::shared_ptr<const Device> inner, Limits limits)
      : ForwardingDevice(std::move(inner)), limits_(std::move(limits)) {}

  const DeviceInfo& info() const override { return limits_.info; }

  std::shared_ptr<const Memory> allocate(int64_t bytes) const override {
    return counted(ForwardingDevice::allocate(bytes));
  }
  std::shared_ptr<const Memory> share(std::span<const std::byte> bytes,
                                      std::shared_ptr<const void> owner) const override {
    return counted(ForwardingDevice::share(bytes, std::move(owner)));
  }

  std::shared_ptr<const Code> compile(const std::string& text, const std::string& entry) const override {
    if (!limits_.broken.empty() && entry.starts_with(limits_.broken))
      throw DeviceError(fmt::format("the kernel {} did not build: NYBBLE_GPU_LIMITS forbids it", entry));
    return std::make_shared<LimitedCode>(ForwardingDevice::compile(text, entry), limits_.kernel_group);
  }
  std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const override {
    return std::make_shared<LimitedCode>(ForwardingDevice::load(binary, entry), limits_.kernel_group);
  }

  std::unique_ptr<Queue> make_queue(bool is_timed) const override {
    return std::make_unique<LimitedQueue>(ForwardingDevice::make_queue(is_timed), limits_.info);
  }

 private:
  std::shared_ptr<const Memory> counted(std::shared_ptr<const Memory> memory) const {
    const int64_t bytes = memory->bytes();
    NYBBLE_ASSERT(bytes <= limits_.info.largest_buffer);
    const Memory* const address = memory.get();
    const int64_t used = *used_bytes_ += bytes;
    std::shared_ptr<const Memory> result(
        address, [memory = std::move(memory), total = used_bytes_](const Memory*) { *total -= memory->bytes(); });
    if (used > limits_.info.memory_bytes)
      throw DeviceError(fmt::format("the device has no room for {} more", bytes_text(bytes)));
    return result;
  }

  Limits limits_;
  std::shared_ptr<std::atomic<int64_t>> used_bytes_ = std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace

std::shared_ptr<const Device> limit_device(std::shared_ptr<const Device> device, std::string_view limits) {
  Limits parsed = parse_limits(device->info(), limits);
  return std::make_shared<LimitedDevice>(std::move(device), std::move(parsed));
}

}  // namespace nybble::gpu
