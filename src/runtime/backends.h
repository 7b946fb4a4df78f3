#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/device.h"
#include "nybble/options.h"
#include "plan/backend.h"
#include "runtime/cache.h"

namespace nybble::gpu {
class GpuBackend;
}

namespace nybble::runtime {

// The backend that the options name, then those that its steps may fall back to.
class BackendChain {
 public:
  // Throws if the backend, the device or the instruction set is unknown or cannot run here. Compiled kernels are kept
  // in the cache. A `device` is used in place of the one that the options name.
  explicit BackendChain(const Options& options, const Cache& cache = {},
                        std::shared_ptr<const gpu::Device> device = {});

  Backends backends() const { return chain_; }
  // The first of them, if that is a GPU's.
  const gpu::GpuBackend* gpu() const { return gpu_.get(); }

 private:
  std::shared_ptr<gpu::GpuBackend> gpu_;
  std::unique_ptr<Backend> cpu_;
  std::vector<const Backend*> chain_;
};

struct BackendStatus {
  std::string name;
  std::string unavailable_because;  // Empty when it is available.
  std::vector<gpu::DeviceInfo> devices;
};

std::vector<BackendStatus> backend_statuses();

// Throws if `requested` is out of range; 0 means the cores that this process may use.
int resolve_threads(int requested);

}  // namespace nybble::runtime
