#pragma once

#include "gpu/packing.h"

namespace nybble::gpu {

// Has the device rearrange the weights or codes, which are nearly all of a layer. It declines weights that must be
// rounded or whose rows are interleaved, and whatever the device fails at. Both arguments must outlive it.
BulkPacker device_packer(const Device& device, CodeLibrary& library);

}  // namespace nybble::gpu
