#pragma once

#include "gpu/device.h"

namespace nybble::gpu::emulated {

constexpr int kSubgroupLanes = 32;

// It starts as NaN.
class HostMemory final : public Memory {
 public:
  explicit HostMemory(int64_t bytes);

  static std::byte* address_of(const Region& region) {
    return region.memory ? static_cast<const HostMemory&>(*region.memory).bytes_.get() + region.offset : nullptr;
  }

 private:
  std::shared_ptr<std::byte> bytes_;
};

// Runs a call of a HostCode, one work-group at a time, with a fiber for each work-item. Throws a DeviceError for a
// launch beyond the device's limits, an access outside the call's regions or not aligned to its size, a race in local
// memory, and a barrier or an exchange that not all reach.
void launch(const Call& call, const DeviceInfo& device);

}  // namespace nybble::gpu::emulated
