// The OpenCL library, which is loaded when it is first needed.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace nybble::gpu::opencl {

#define NYBBLE_OPENCL_FUNCTIONS(EACH)            \
  EACH(clBuildProgram)                           \
  EACH(clCreateBuffer)                           \
  EACH(clCreateCommandQueue)                     \
  EACH(clCreateContext)                          \
  EACH(clCreateImage)                            \
  EACH(clCreateKernel)                           \
  EACH(clCreateProgramWithBinary)                \
  EACH(clCreateProgramWithSource)                \
  EACH(clCreateSubBuffer)                        \
  EACH(clEnqueueCopyBuffer)                      \
  EACH(clEnqueueMigrateMemObjects)               \
  EACH(clEnqueueNDRangeKernel)                   \
  EACH(clEnqueueReadBuffer)                      \
  EACH(clEnqueueWriteBuffer)                     \
  EACH(clFinish)                                 \
  EACH(clFlush)                                  \
  EACH(clGetDeviceIDs)                           \
  EACH(clGetDeviceInfo)                          \
  EACH(clGetEventProfilingInfo)                  \
  EACH(clGetExtensionFunctionAddressForPlatform) \
  EACH(clGetKernelWorkGroupInfo)                 \
  EACH(clGetPlatformIDs)                         \
  EACH(clGetProgramBuildInfo)                    \
  EACH(clGetProgramInfo)                         \
  EACH(clReleaseCommandQueue)                    \
  EACH(clReleaseContext)                         \
  EACH(clReleaseEvent)                           \
  EACH(clReleaseKernel)                          \
  EACH(clReleaseMemObject)                       \
  EACH(clReleaseProgram)                         \
  EACH(clSetKernelArg)

struct Api {
#define NYBBLE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  NYBBLE_OPENCL_FUNCTIONS(NYBBLE_DECLARE)                       // NOLINT(readability-identifier-naming)
#undef NYBBLE_DECLARE
};

// Throws a DeviceError if there is no library, or in the child of a process that has used it: drivers' threads and
// device handles do not survive a fork.
const Api& api();
// Throws a DeviceError unless `status` is success. `action` is as in "launch a kernel".
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_command_queue queue) const noexcept;
  void operator()(cl_context context) const noexcept;
  void operator()(cl_event event) const noexcept;
  void operator()(cl_kernel kernel) const noexcept;
  void operator()(cl_mem memory) const noexcept;
  void operator()(cl_program program) const noexcept;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

// Calls a function that returns a handle, and gives its status through its last argument.
template <class Function, class... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<decltype(function(arguments..., &status))> handle(function(arguments..., &status));
  check(status, action);
  return handle;
}

}  // namespace nybble::gpu::opencl
