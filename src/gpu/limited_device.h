#pragma once

#include <memory>
#include <string_view>

#include "gpu/device.h"

namespace nybble::gpu {

// A device that claims less than it has, and refuses whatever goes beyond its claim. `limits` is as in
// "work_group=64,buffer=16Mi,subgroups=0"; docs/gpu.md lists the names. Throws if it cannot be read.
std::shared_ptr<const Device> limit_device(std::shared_ptr<const Device> device, std::string_view limits);

}  // namespace nybble::gpu
