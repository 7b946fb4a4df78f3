#include "gpu/drivers/opencl/api.h"

#include "base/error.h"
#include "gpu/drivers/shared_library.h"
#include "plan/device_error.h"

namespace nybble::gpu::opencl {
namespace {

struct Library {
  Api functions;
  std::string failure;
};

Library load_library() {
  // Android has no version in the name, and Mali's driver may stand in for a loader.
  SharedLibrary shared("NYBBLE_OPENCL_LIBRARY", {"libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so",
                                                 "/System/Library/Frameworks/OpenCL.framework/OpenCL"});
  Api functions;
#define NYBBLE_FIND(name) shared.find(functions.name, #name);
  NYBBLE_OPENCL_FUNCTIONS(NYBBLE_FIND)
#undef NYBBLE_FIND
  return {functions, shared.failure()};
}

const Library& library() {
  static const Library& loaded = *new Library(load_library());
  return loaded;
}

template <class Handle>
void release(cl_int (*Api::*function)(Handle), Handle handle) noexcept {
  if (!is_forked_child()) (library().functions.*function)(handle);
}

}  // namespace

const Api& api() {
  if (!library().failure.empty()) throw DeviceError(library().failure);
  if (is_forked_child()) throw DeviceError("OpenCL does not work in a fork of a process that has used a GPU");
  return library().functions;
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const bool is_full =
      status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY || status == CL_OUT_OF_RESOURCES;
  throw DeviceError(
      fmt::format("the device {} {} (OpenCL error {})", is_full ? "has no room to" : "could not", action, status));
}

void Release::operator()(cl_command_queue queue) const noexcept { release(&Api::clReleaseCommandQueue, queue); }
void Release::operator()(cl_context context) const noexcept { release(&Api::clReleaseContext, context); }
void Release::operator()(cl_event event) const noexcept { release(&Api::clReleaseEvent, event); }
void Release::operator()(cl_kernel kernel) const noexcept { release(&Api::clReleaseKernel, kernel); }
void Release::operator()(cl_mem memory) const noexcept { release(&Api::clReleaseMemObject, memory); }
void Release::operator()(cl_program program) const noexcept { release(&Api::clReleaseProgram, program); }

}  // namespace nybble::gpu::opencl
