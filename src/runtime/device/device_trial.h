#pragma once

#include "compile/trial.h"
#include "runtime/device/device_platform.h"

namespace nybble::runtime {

// It uses the device's own timers, and launches agree within what their orders of summation allow.
std::unique_ptr<Trial> make_device_trial(DevicePlatform& platform, const Program& program, const Plan& plan,
                                         const BoundStep& bound);

}  // namespace nybble::runtime
