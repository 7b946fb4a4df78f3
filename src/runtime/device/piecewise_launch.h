#pragma once

#include "compile/pieces.h"
#include "runtime/device/device_platform.h"

namespace nybble::runtime {

// Gives its kernel to a step whose tensors are too large for the device: they stay on the host, and go through the
// device a piece at a time. Returns the device's memory that this takes. Throws a DeviceError if a piece cannot run.
int64_t bind_in_pieces(DevicePlatform& platform, BoundStep& bound, std::span<const Piece> pieces);

}  // namespace nybble::runtime
