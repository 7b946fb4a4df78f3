// The GPU's `for_each_method` forces each of the method's kernels in turn, on the device under test. Outputs and
// scratch start as NaN, and guard bytes follow them. Every other run is in place where the method allows, and has its
// derived weights made beforehand.
//
// Compiling is what takes the time. So a case gets the kernels that are compiled for it already, the two that have run
// least, and now and then another choice of images or work-group. A sample run compiles one, for a fixed share of the
// cases. The GpuEveryKernel tests also get every kernel that has never run.
#pragma once

#include <fmt/core.h>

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
  // Only the kernel that a model would get.
  bool is_likeliest_only = false;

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

struct DeviceCache {
  DType dtype = DType::float32;
  gpu::Region pages;
  gpu::Region table;
};

// As for_each_method, for an Attention with a cache. No case is left out of a sample.
void for_each_cached_method(const Case& test, const DeviceCache& cache,
                            const std::function<void(const MethodResult&)>& check);

// Within what each kernel's arithmetic allows.
void expect_right_layer(const Case& test, const Weights& weights);

void expect_every_kernel_to_have_run(std::string_view method);

}  // namespace nybble::test
