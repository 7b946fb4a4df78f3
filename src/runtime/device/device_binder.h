#pragma once

#include "runtime/device/device_model.h"

namespace nybble::runtime {

// As bind_segment, for a model with a device. A step that the device cannot run at these sizes moves to the host with a
// notice, or is an error under --no-fallback.
BoundSegment bind_with_device(DeviceModel& model, const Program& program, const Plan& plan, size_t segment,
                              std::span<const int64_t> symbols, Backends backends, int threads,
                              std::optional<Reconsider> reconsider = {});

// Keeps a language model's KV caches on the host, if the device cannot attend to them. It must precede any binding.
void place_kv_caches(DeviceModel& model, const Program& program);

}  // namespace nybble::runtime
