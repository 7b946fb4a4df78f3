// The CUDA driver's library, which is loaded when it is first needed. Its few types and numbers are declared here, so
// that building needs no toolkit. The tests' fake driver is compiled against the real header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace nybble::gpu::cuda {

using Status = int;
using Address = uint64_t;
using ContextHandle = struct ContextObject*;
using Event = struct EventObject*;
using FunctionHandle = struct FunctionObject*;
using Graph = struct GraphObject*;
using ExecutableGraph = struct ExecutableGraphObject*;
using Module = struct ModuleObject*;
using Stream = struct StreamObject*;

constexpr Status kSuccess = 0;
constexpr Status kOutOfMemory = 2;
constexpr Status kNoDevice = 100;

enum DeviceAttribute : int32_t {  // NOLINT(performance-enum-size): as in the library.
  kThreadsPerBlock = 1,
  kSharedBytesPerBlock = 8,
  kMultiprocessors = 16,
  kLevel2Bytes = 38,
  kCapabilityMajor = 75,
  kCapabilityMinor = 76,
  kDynamicBytesPerBlock = 97,
};

constexpr int kFunctionThreads = 0;
constexpr int kFunctionSharedBytes = 1;
constexpr int kFunctionDynamicBytes = 8;
constexpr unsigned kNonBlockingStream = 1;
constexpr int kThreadLocalCapture = 1;

// The kernel may start before the one ahead of it in the stream has finished.
constexpr int kProgrammaticSerialization = 6;

struct LaunchAttribute {
  int id = 0;
  alignas(8) int value[16] = {};
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned dynamic_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// The member, the library's name for it, and its parameters.
#define NYBBLE_CUDA_FUNCTIONS(EACH)                                                     \
  EACH(init, cuInit, (unsigned))                                                        \
  EACH(driver_version, cuDriverGetVersion, (int*))                                      \
  EACH(error_name, cuGetErrorName, (Status, const char**))                              \
  EACH(device_count, cuDeviceGetCount, (int*))                                          \
  EACH(device, cuDeviceGet, (int*, int))                                                \
  EACH(device_name, cuDeviceGetName, (char*, int, int))                                 \
  EACH(device_attribute, cuDeviceGetAttribute, (int*, DeviceAttribute, int))            \
  EACH(device_memory, cuDeviceTotalMem_v2, (size_t*, int))                              \
  EACH(retain_context, cuDevicePrimaryCtxRetain, (ContextHandle*, int))                 \
  EACH(push_context, cuCtxPushCurrent_v2, (ContextHandle))                              \
  EACH(pop_context, cuCtxPopCurrent_v2, (ContextHandle*))                               \
  EACH(allocate, cuMemAlloc_v2, (Address*, size_t))                                     \
  EACH(free, cuMemFree_v2, (Address))                                                   \
  EACH(allocate_pinned, cuMemAllocHost_v2, (void**, size_t))                            \
  EACH(free_pinned, cuMemFreeHost, (void*))                                             \
  EACH(upload, cuMemcpyHtoDAsync_v2, (Address, const void*, size_t, Stream))            \
  EACH(download, cuMemcpyDtoHAsync_v2, (void*, Address, size_t, Stream))                \
  EACH(copy, cuMemcpyDtoDAsync_v2, (Address, Address, size_t, Stream))                  \
  EACH(create_stream, cuStreamCreate, (Stream*, unsigned))                              \
  EACH(destroy_stream, cuStreamDestroy_v2, (Stream))                                    \
  EACH(synchronize, cuStreamSynchronize, (Stream))                                      \
  EACH(load_module, cuModuleLoadData, (Module*, const void*))                           \
  EACH(unload_module, cuModuleUnload, (Module))                                         \
  EACH(find_function, cuModuleGetFunction, (FunctionHandle*, Module, const char*))      \
  EACH(function_attribute, cuFuncGetAttribute, (int*, int, FunctionHandle))             \
  EACH(set_function_attribute, cuFuncSetAttribute, (FunctionHandle, int, int))          \
  EACH(launch, cuLaunchKernelEx, (const LaunchConfig*, FunctionHandle, void**, void**)) \
  EACH(create_event, cuEventCreate, (Event*, unsigned))                                 \
  EACH(destroy_event, cuEventDestroy_v2, (Event))                                       \
  EACH(record_event, cuEventRecord, (Event, Stream))                                    \
  EACH(elapsed_time, cuEventElapsedTime, (float*, Event, Event))                        \
  EACH(begin_capture, cuStreamBeginCapture_v2, (Stream, int))                           \
  EACH(end_capture, cuStreamEndCapture, (Stream, Graph*))                               \
  EACH(destroy_graph, cuGraphDestroy, (Graph))                                          \
  EACH(instantiate, cuGraphInstantiateWithFlags, (ExecutableGraph*, Graph, uint64_t))   \
  EACH(destroy_executable, cuGraphExecDestroy, (ExecutableGraph))                       \
  EACH(launch_graph, cuGraphLaunch, (ExecutableGraph, Stream))

struct Api {
#define NYBBLE_DECLARE(member, name, parameters) Status(*member) parameters = nullptr;  // NOLINT(*-macro-parentheses)
  NYBBLE_CUDA_FUNCTIONS(NYBBLE_DECLARE)
#undef NYBBLE_DECLARE
};

// Throws a DeviceError if the library is missing or does not start.
const Api& api();

// Throws a DeviceError for a failure. `action` follows "the device could not".
void check(Status status, std::string_view action);

// Makes a context this thread's, and then gives the application's own back.
class InContext {
 public:
  explicit InContext(ContextHandle context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();
};

template <class Handle>
class Owned {
 public:
  using Destroy = Status (*Api::*)(Handle);

  Owned() = default;
  Owned(ContextHandle context, Handle handle, Destroy destroy)
      : context_(context), handle_(handle), destroy_(destroy) {}
  Owned(Owned&& other) noexcept { swap(other); }
  Owned& operator=(Owned other) noexcept {
    swap(other);
    return *this;
  }
  ~Owned();

  Handle get() const { return handle_; }
  explicit operator bool() const { return handle_ != Handle(); }

 private:
  void swap(Owned& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
  }

  ContextHandle context_ = nullptr;
  Handle handle_ = {};
  Destroy destroy_ = nullptr;
};

// Null in the child of a fork, where nothing may be released.
const Api* api_for_release() noexcept;

template <class Handle>
Owned<Handle>::~Owned() {
  const Api* const functions = *this ? api_for_release() : nullptr;
  if (functions == nullptr || functions->push_context(context_) != kSuccess) return;
  (functions->*destroy_)(handle_);
  functions->pop_context(&context_);
}

// Calls a function whose first parameter receives a new handle.
template <class Handle, class... Parameters, class... Arguments>
Owned<Handle> create(ContextHandle context, std::string_view action, Status (*make)(Handle*, Parameters...),
                     typename Owned<Handle>::Destroy destroy, Arguments... arguments) {
  const InContext in_context(context);
  Handle handle = {};
  check(make(&handle, arguments...), action);
  return {context, handle, destroy};
}

}  // namespace nybble::gpu::cuda
