#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "gpu/device.h"

namespace nybble::gpu {

// Every GPU backend's name. The driver of one that this build lacks finds no device, and says so.
std::span<const Driver> drivers();

// Null if no GPU backend has that name.
const Driver* find_driver(std::string_view name);

constexpr int kBestDevice = -1;

// The process's one instance of a device, within the limits that NYBBLE_GPU_LIMITS sets. The best is the first that is
// not a CPU. Throws an Error that says why there is none, with no remedy.
std::shared_ptr<const Device> open_device(const Driver& driver, int index = kBestDevice);

}  // namespace nybble::gpu
