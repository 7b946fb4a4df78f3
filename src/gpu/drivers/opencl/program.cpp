#include <algorithm>

#include "base/error.h"
#include "gpu/drivers/build_log.h"
#include "gpu/drivers/opencl/objects.h"

namespace nybble::gpu::opencl {
namespace {

std::string build_log(cl_program program, cl_device_id device, cl_int status) {
  size_t size = 0;
  api().clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  api().clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return size > 1 ? log : fmt::format("OpenCL error {}", status);
}

}  // namespace

Program::Program(const Context& context, Owned<cl_program> handle, std::string entry)
    : handle_(std::move(handle)), entry_(std::move(entry)) {
  cl_device_id device = context.device.id;
  const cl_int status =
      api().clBuildProgram(handle_.get(), 1, &device, context.device.build_options.c_str(), nullptr, nullptr);
  if (status != CL_SUCCESS) throw build_error(entry_, build_log(handle_.get(), device, status));
  const Owned<cl_kernel> kernel = make_kernel();
  const auto ask = [&]<class Value>(cl_kernel_work_group_info name, Value value) {
    check(api().clGetKernelWorkGroupInfo(kernel.get(), device, name, sizeof value, &value, nullptr),
          "describe a kernel");
    return value;
  };
  largest_group_ = static_cast<int>(std::min<size_t>(ask(CL_KERNEL_WORK_GROUP_SIZE, size_t{}), INT32_MAX));
  local_bytes_ = static_cast<int64_t>(ask(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{}));
}

std::string Program::binary() const {
  size_t size = 0;
  if (api().clGetProgramInfo(handle_.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS)
    return {};
  std::string bytes(size, '\0');
  char* target = bytes.data();
  if (api().clGetProgramInfo(handle_.get(), CL_PROGRAM_BINARIES, sizeof target, static_cast<void*>(&target), nullptr) !=
      CL_SUCCESS)
    return {};
  return bytes;
}

Owned<cl_kernel> Program::make_kernel() const {
  return create("make a kernel", api().clCreateKernel, handle_.get(), entry_.c_str());
}

}  // namespace nybble::gpu::opencl
