#include "gpu/device.h"

#include "base/error.h"

namespace nybble::gpu {

std::string DeviceInfo::key() const {
  return fmt::format("{} {} {} {} {} {} {} {} {} {} {} {} {} {} {} {}", backend, name, driver, static_cast<int>(vendor),
                     is_cpu, capability, largest_group, local_bytes, dynamic_bytes, largest_buffer, largest_image,
                     has_half, has_subgroups, has_warps, has_simd_matrices, has_tensor_operations);
}

Region Region::whole(std::shared_ptr<const Memory> memory) {
  const int64_t bytes = memory ? memory->bytes() : 0;
  return {std::move(memory), 0, bytes};
}

Region Region::part(int64_t start, int64_t size) const {
  NYBBLE_ASSERT(start >= 0 && size >= 0 && size <= bytes - start);
  return {memory, offset + start, size};
}

void Queue::run(std::span<const Call> calls) {
  const std::unique_ptr<Recording> recording = make_recording(false);
  recording->update(calls);
  recording->replay();
  finish();
}

}  // namespace nybble::gpu
