// Runs the very text of a GPU language's kernels on the host, slowly, and checks what they do.
#pragma once

#include "gpu/device.h"

namespace nybble::gpu::emulated {

std::vector<DeviceInfo> list_cuda_devices();
std::shared_ptr<const Device> open_cuda_device(size_t index);

}  // namespace nybble::gpu::emulated
