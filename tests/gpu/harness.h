// The GPU's `for_each_method` forces each of the method's kernels in turn, on the device that NYBBLE_TEST_BACKEND and
// NYBBLE_TEST_DEVICE name. Outputs and scratch start as NaN, and guard bytes follow them. Every other run is in place
// where the method allows, and has its derived weights made beforehand.
//
// Compiling is what takes the time. So a kernel gets one more choice of images and work-group for each case, in
// rotation. A sample run takes only what is compiled already and the kernels that have never run, or else the
// likeliest.
#pragma once

#include <set>
#include <string>

#include "conformance/cases.h"
#include "gpu/backend.h"

namespace nybble::test {

struct GpuSettings {
  Precision precision = Precision::normal;
  MemoryMode memory = MemoryMode::normal;
  std::string limits;  // As in NYBBLE_GPU_LIMITS.
  // The first output is stored as fp16. For an input, give the case an fp16 tensor, under Precision::low.
  bool has_half_output = false;
  // Only the kernels whose names start with this.
  std::string only;

  auto operator<=>(const GpuSettings&) const = default;
};

// Applies to for_each_method and gpu_backend while it lives.
class WithGpuSettings {
 public:
  explicit WithGpuSettings(const GpuSettings& settings);
  WithGpuSettings(const WithGpuSettings&) = delete;
  WithGpuSettings& operator=(const WithGpuSettings&) = delete;
  ~WithGpuSettings();

 private:
  GpuSettings earlier_;
};

const gpu::GpuBackend& gpu_backend();

// Memory on the device with a copy of these bytes, and the reverse.
gpu::Region to_device(const Tensor& tensor);
Tensor from_device(const gpu::Region& region, DType dtype, const Shape& shape);

// Calls `visit` with the launches that for_each_method would run.
void for_each_launch(const gpu::Method& method, const Problem& problem,
                     const std::function<void(const gpu::Candidate&, const gpu::DeviceLaunch&)>& visit);

// The rows of the table that have been run.
const std::set<const gpu::Kernel*>& gpu_kernels_run();

}  // namespace nybble::test
