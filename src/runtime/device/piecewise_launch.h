#pragma once

#include "runtime/device/device_model.h"

namespace nybble::runtime {

// For a step whose tensors are too large for the device: they stay on the host, and go through the device a piece at a
// time. `packed` are its weights, if it has any. Throws a DeviceError if it cannot be cut or a piece cannot run.
BoundKernel bind_in_pieces(DeviceModel& model, const BoundStep& bound, const Tensor* packed);

}  // namespace nybble::runtime
