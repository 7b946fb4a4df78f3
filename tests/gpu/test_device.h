#pragma once

#include <memory>
#include <string>

#include "gpu/device.h"

namespace nybble::test {

// The one that NYBBLE_TEST_BACKEND and NYBBLE_TEST_DEVICE name, within `limits` as in NYBBLE_GPU_LIMITS. It compiles
// each text once for the whole process.
std::shared_ptr<const gpu::Device> device_under_test(const std::string& limits = "");

}  // namespace nybble::test
