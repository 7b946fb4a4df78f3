#include "gpu/recipes/cost.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"

namespace nybble::gpu {
namespace {

constexpr double kBytesPerMultiprocessor = 20;

// Fitted to PoCL on a Zen 5. A core runs one work-item at a time, with loads beside its arithmetic.
double time_on_cpu(const Work& work, const DeviceInfo& device) {
  constexpr double kLaunch = 10'000;
  constexpr double kEachItem = 25;
  constexpr double kEachOperation = 0.23;
  constexpr double kBytesPerCore = 15;
  const double spills = std::max(1.0, static_cast<double>(work.live_fours) / device.cpu_registers);
  const double each = kEachItem + kEachOperation * (std::max(work.operations, work.loads) + work.loads / 3) * spills;
  return kLaunch + (work.items * each + work.memory_bytes / kBytesPerCore) / device.compute_units;
}

// Not measured. These follow from a compute unit of 64 lanes at 1 GHz, which needs several work-items for each lane to
// hide their waits, has fewer of them the more registers each takes, and loads more slowly than it multiplies.
double time_on_gpu(const Work& work, const DeviceInfo& device) {
  constexpr double kLaunch = 4000;
  constexpr double kLanes = 64;
  constexpr double kEachItem = 100;
  constexpr double kEachOperation = 4;
  constexpr double kEachLoad = 10;
  constexpr double kBytesPerUnit = 8;
  const bool is_mobile = device.vendor == Vendor::adreno || device.vendor == Vendor::mali;
  const double crowding = std::max(1.0, work.live_fours / (is_mobile ? 16.0 : 32.0));
  const double turns = std::max(work.items / (kLanes * device.compute_units), device.has_warps ? 8.0 : 4.0);
  return kLaunch + turns * (kEachItem + kEachOperation * work.operations + kEachLoad * work.loads) * crowding +
         work.memory_bytes / (kBytesPerUnit * device.compute_units);
}

}  // namespace

double time_for(const Work& work, const DeviceInfo& device) {
  return device.is_cpu ? time_on_cpu(work, device) : time_on_gpu(work, device);
}

// These two are not measured either. They take an H100's published rates for each compute unit, at about two thirds.
double time_for_pass(double bytes, const DeviceInfo& device) {
  constexpr double kLaunch = 2000;
  return kLaunch + bytes / (kBytesPerMultiprocessor * device.compute_units);
}

double time_on_tensor_cores(const TensorWork& work, const WeightLayout& layout, const DeviceInfo& device) {
  constexpr double kProductsByWgmma = 3000;
  constexpr double kProductsByMma = 1500;
  constexpr double kDecodedWeights = 50;
  constexpr double kEachWave = 3000;  // To fill the pipeline, and to write the results.
  const auto weights = static_cast<double>(work.outputs * work.depth);
  const double multiplying =
      weights * static_cast<double>(work.rows) / (work.is_wgmma ? kProductsByWgmma : kProductsByMma);
  const double each = std::max(multiplying, weights / kDecodedWeights);
  const auto in_turn = static_cast<double>(divide_up(work.groups, device.compute_units));
  const auto waves = static_cast<double>(divide_up(work.groups, device.compute_units * work.resident_groups));
  const double reading = static_cast<double>(layout.bytes()) / (kBytesPerMultiprocessor * device.compute_units);
  return std::max(in_turn * each, reading) + waves * kEachWave;
}

double decoding_work(const WeightFormat& format, const DeviceInfo& device, double reuse) {
  const double widening = device.has_half || !device.is_cpu ? 1 : 6;
  if (format.float_type() == DType::float16 && !format.is_coded()) return widening;
  if (!format.is_coded()) return format.float_type() == DType::float32 ? 0 : 1;
  const double levels =
      (format.float_type() == DType::float32 ? 2 : 2 + 2 * widening) + (format.scale.has_two_levels() ? 6 : 0);
  return (format.code.table ? 16 : 3) + (format.code.bits % 2 != 0 || format.code.bits == 6 ? 2 : 0) + levels / reuse;
}

}  // namespace nybble::gpu
