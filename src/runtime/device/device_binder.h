#pragma once

#include "runtime/device/device_platform.h"

namespace nybble::runtime {

struct DeviceBinding {
  std::map<size_t, std::string> moved;  // The steps that went to the host, with the cause.
  int64_t piece_bytes = 0;              // The most that a step in pieces takes on the device.
  int64_t largest_operand = 0;          // Of the steps that were placed on the device.
};

// Gives posed steps their kernels. One with a tensor of more than `largest_bytes` goes through the device in pieces.
// One that the device cannot run at these sizes moves to the host, unless it has packed weights or a KV cache there or
// --no-fallback forbids it. Then it is an error.
DeviceBinding bind_with_device(DevicePlatform& platform, const Plan& plan, size_t segment, std::span<BoundStep> steps,
                               int64_t largest_bytes);

}  // namespace nybble::runtime
