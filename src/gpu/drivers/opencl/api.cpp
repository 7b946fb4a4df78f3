#include "gpu/drivers/opencl/api.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <vector>

#include "base/error.h"
#include "plan/device_error.h"

namespace nybble::gpu::opencl {
namespace {

std::atomic<bool> g_is_forked_child = false;

struct Library {
  Api functions;
  std::string failure;
};

std::vector<std::string> library_names() {
  if (const char* named = std::getenv("NYBBLE_OPENCL_LIBRARY"); named != nullptr && *named != '\0') return {named};
  // Android has no version in the name, and Mali's driver may stand in for a loader.
  return {"libOpenCL.so.1", "libOpenCL.so", "libGLES_mali.so", "libmali.so",
          "/System/Library/Frameworks/OpenCL.framework/OpenCL"};
}

Library load_library() {
  const std::vector<std::string> names = library_names();
  void* handle = nullptr;
  for (size_t i = 0; i < names.size() && handle == nullptr; ++i) handle = dlopen(names[i].c_str(), RTLD_NOW);
  if (handle == nullptr) return {.failure = fmt::format("the library {} was not found", printable(names[0]))};

  Library library;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    // What is already in the process comes first, so that a tool such as Oclgrind can stand in.
    void* const preloaded = dlsym(RTLD_DEFAULT, name);
    function = reinterpret_cast<Function>(preloaded != nullptr && names.size() > 1 ? preloaded : dlsym(handle, name));
    if (function == nullptr)
      library.failure = fmt::format("the library lacks {}, so it is older than OpenCL 1.2", name);
  };
#define NYBBLE_FIND(name) find(library.functions.name, #name);
  NYBBLE_OPENCL_FUNCTIONS(NYBBLE_FIND)
#undef NYBBLE_FIND
  pthread_atfork(nullptr, nullptr, [] { g_is_forked_child = true; });
  return library;
}

const Library& library() {
  static const Library& loaded = *new Library(load_library());
  return loaded;
}

template <class Handle>
void release(cl_int (*Api::*function)(Handle), Handle handle) noexcept {
  if (!g_is_forked_child) (library().functions.*function)(handle);
}

}  // namespace

const Api& api() {
  if (!library().failure.empty()) throw DeviceError(library().failure);
  if (g_is_forked_child) throw DeviceError("OpenCL does not work in a fork of a process that has used it");
  return library().functions;
}

bool is_forked_child() { return g_is_forked_child; }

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
