// What the OpenCL device makes, and its queues use.
#pragma once

#include <mutex>
#include <optional>

#include "gpu/drivers/opencl/discovery.h"

namespace nybble::gpu::opencl {

// cl_khr_command_buffer. Its headers have changed from draft to draft, but these functions have not.
struct CommandBufferApi {
  using Handle = struct CommandBuffer*;

  Handle(CL_API_CALL* create)(cl_uint, const cl_command_queue*, const void* properties, cl_int*);
  cl_int(CL_API_CALL* add_kernel)(Handle, cl_command_queue, const void* properties, cl_kernel, cl_uint dimensions,
                                  const size_t* offset, const size_t* global, const size_t* local, cl_uint waits,
                                  const cl_uint* wait_points, cl_uint* point, void* mutable_handle);
  cl_int(CL_API_CALL* finalize)(Handle);
  cl_int(CL_API_CALL* enqueue)(cl_uint, cl_command_queue*, Handle, cl_uint, const cl_event*, cl_event*);
  cl_int(CL_API_CALL* release)(Handle);
};

struct Context {
  FoundDevice device;
  Owned<cl_context> handle;
  std::optional<CommandBufferApi> command_buffers;
};

class Buffer final : public Memory {
 public:
  Buffer(int64_t bytes, Owned<cl_mem> handle, std::shared_ptr<const void> host_owner = {})
      : Memory(bytes), host_owner_(std::move(host_owner)), handle_(std::move(handle)) {}

  static cl_mem handle_of(const Region& region) { return static_cast<const Buffer&>(*region.memory).handle_.get(); }

 private:
  std::shared_ptr<const void> host_owner_;
  Owned<cl_mem> handle_;
};

class Program final : public Code {
 public:
  // Builds `handle`.
  Program(const Context& context, Owned<cl_program> handle, std::string entry);

  int largest_group() const override { return largest_group_; }
  int64_t local_bytes() const override { return local_bytes_; }
  std::string binary() const override;

  // A kernel holds its arguments, so each call has its own.
  Owned<cl_kernel> make_kernel() const;

 private:
  Owned<cl_program> handle_;
  std::string entry_;
  int largest_group_ = 0;
  int64_t local_bytes_ = 0;
};

std::unique_ptr<Queue> make_queue(const Context& context, bool is_timed);

}  // namespace nybble::gpu::opencl
