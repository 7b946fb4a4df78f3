// The estimate by which the kernels for matrix products are ranked.
#pragma once

#include <algorithm>

#include "gpu/device.h"

namespace nybble::gpu {

// A launch's work. Operations and loads are each of four floats, and are counted for one work-item.
struct ProductWork {
  double items = 0;
  double operations = 0;
  double loads = 0;
  double memory_bytes = 0;  // For the whole launch: what the caches cannot supply.
};

// Nanoseconds. A CPU's core runs one work-item at a time, with loads beside its arithmetic. A GPU's compute unit has
// many lanes, needs several work-items for each to hide their waits, and loads more slowly than it multiplies.
inline double product_time(const ProductWork& work, const DeviceInfo& device) {
  const double units = device.compute_units;
  if (device.is_cpu) {
    constexpr double kLaunch = 5000;
    constexpr double kEachOperation = 0.17;
    constexpr double kEachItem = 15;
    constexpr double kBytesPerCore = 10;
    const double each = kEachItem + kEachOperation * (std::max(work.operations, work.loads) + work.loads / 4);
    return kLaunch + work.items * each / units + work.memory_bytes / (kBytesPerCore * units);
  }
  constexpr double kLaunch = 4000;
  constexpr double kLanes = 64;
  constexpr double kItemsPerLane = 6;
  constexpr double kEachOperation = 4;
  constexpr double kEachLoad = 10;
  constexpr double kEachItem = 100;
  constexpr double kBytesPerUnit = 8;
  const double turns = std::max(work.items / (kLanes * units), kItemsPerLane);
  return kLaunch + turns * (kEachItem + kEachOperation * work.operations + kEachLoad * work.loads) +
         work.memory_bytes / (kBytesPerUnit * units);
}

}  // namespace nybble::gpu
