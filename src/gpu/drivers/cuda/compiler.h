// NVRTC, which is loaded when it is first needed, and needs no driver.
#pragma once

#include <string>

namespace nybble::gpu::cuda {

// Capabilities count as in sm_75.
constexpr int kOldestCapability = 75;

struct Compiled {
  std::string image;  // Machine code, or PTX for a device that is newer than the compiler.
  std::string log;    // With each kernel's registers and spills.
};

// These throw a DeviceError. A driver cannot load what a later major release has compiled, so the first call's
// `driver_major` limits which library is taken.
std::string compiler_version(int driver_major);
Compiled compile_for(int capability, int driver_major, const std::string& text, const std::string& entry);

}  // namespace nybble::gpu::cuda
