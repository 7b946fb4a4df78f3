// The estimate by which a method's kernels are ranked.
#pragma once

#include "gpu/methods.h"
#include "gpu/weight_layout.h"

namespace nybble::gpu {

// One launch. Operations and loads are each of four floats, and are counted for one work-item.
struct Work {
  double items = 0;
  double operations = 0;
  double loads = 0;
  int live_fours = 0;       // What a work-item keeps in registers.
  double memory_bytes = 0;  // For the whole launch: what the caches cannot supply.
};

// Nanoseconds.
double time_for(const Work& work, const DeviceInfo& device);

// One launch on NVIDIA's tensor cores. A work-group makes `rows` by `outputs` sums, over `depth`.
struct TensorWork {
  int64_t groups = 0;
  int64_t resident_groups = 1;  // On a compute unit at once.
  int64_t rows = 0;
  int64_t outputs = 0;
  int64_t depth = 0;
  bool is_wgmma = false;
};

// One that only moves so many bytes, on such a GPU.
double time_for_pass(double bytes, const DeviceInfo& device);
double time_on_tensor_cores(const TensorWork& work, const WeightLayout& layout, const DeviceInfo& device);

// The operations that turn packed words into one quad of weights, when `reuse` quads share each load of levels.
double decoding_work(const WeightFormat& format, const DeviceInfo& device, double reuse = 4);

}  // namespace nybble::gpu
