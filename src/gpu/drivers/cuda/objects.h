// What the CUDA device makes, and its queues use.
#pragma once

#include "gpu/device.h"
#include "gpu/drivers/cuda/api.h"

namespace nybble::gpu::cuda {

class Allocation final : public Memory {
 public:
  Allocation(int64_t bytes, Owned<Address> address) : Memory(bytes), address_(std::move(address)) {}

  static Address address_of(const Region& region) {
    return region.memory ? static_cast<const Allocation&>(*region.memory).address_.get() + region.offset : 0;
  }

 private:
  Owned<Address> address_;
};

class LoadedModule final : public Code {
 public:
  LoadedModule(ContextHandle context, std::string image, const std::string& entry, int64_t dynamic_bytes);

  int largest_group() const override { return largest_group_; }
  int64_t local_bytes() const override { return local_bytes_; }
  std::string binary() const override { return image_; }

  FunctionHandle function() const { return function_; }

 private:
  std::string image_;
  Owned<Module> module_;
  FunctionHandle function_ = nullptr;
  int largest_group_ = 0;
  int local_bytes_ = 0;
};

// If it `overlaps_kernels`, each is launched while the last still runs, and waits for that by itself.
std::unique_ptr<Queue> make_queue(ContextHandle context, bool overlaps_kernels);

}  // namespace nybble::gpu::cuda
