#pragma once

#include "gpu/device.h"

namespace nybble::gpu::opencl {

// Of all platforms, in the order in which the system's loader gives them.
std::vector<DeviceInfo> list_devices();
std::shared_ptr<const Device> open_device(size_t index);

}  // namespace nybble::gpu::opencl
