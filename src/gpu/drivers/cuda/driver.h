#pragma once

#include "gpu/device.h"

namespace nybble::gpu::cuda {

std::vector<DeviceInfo> list_devices();
std::shared_ptr<const Device> open_device(size_t index);

// What every CUDA device has in common, real or emulated.
DeviceInfo common_info(int capability);
// A real device's.
std::string_view prelude();

}  // namespace nybble::gpu::cuda
