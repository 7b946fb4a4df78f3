#pragma once

#include <vector>

#include "gpu/device.h"
#include "gpu/drivers/opencl/api.h"

namespace nybble::gpu::opencl {

struct FoundDevice {
  cl_platform_id platform;
  cl_device_id id;
  DeviceInfo info;
  std::string build_options;
};

// Those that can compile and run the kernels. Throws if there is none.
std::vector<FoundDevice> find_devices();

}  // namespace nybble::gpu::opencl
