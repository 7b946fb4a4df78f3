#include <cuda.h>

#include <bit>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string_view>

#include "control.h"

namespace fake_cuda {
namespace {

enum class Kind : uint8_t { device_memory, pinned_memory, stream, module, function, event, graph, executable };

struct Object {
  Kind kind;
  std::vector<char> bytes;  // Memory's contents, a module's image or a function's name. Its address is the handle.
  std::vector<std::function<void()>> work;
  std::vector<Launch> launches;
  bool is_capturing = false;
};

std::map<const char*, Object> g_objects;
int g_context = 0;
thread_local int t_context_depth = 0;

CUresult misuse(const std::string& what) {
  control().misuses.push_back(what);
  return CUDA_ERROR_INVALID_VALUE;
}

template <class Handle>
Object* object_of(Handle handle, Kind kind) {
  const auto found = g_objects.find(reinterpret_cast<const char*>(handle));  // NOLINT(performance-no-int-to-ptr)
  return found != g_objects.end() && found->second.kind == kind ? &found->second : nullptr;
}

bool lies_in(Kind kind, const void* start, size_t bytes) {
  auto found = g_objects.upper_bound(static_cast<const char*>(start));
  if (found == g_objects.begin()) return false;
  --found;
  return found->second.kind == kind &&
         static_cast<const char*>(start) + bytes <= found->first + found->second.bytes.size();
}

void* host_address(CUdeviceptr address) { return std::bit_cast<void*>(address); }

// What every call that needs a context starts with.
CUresult enter(const std::string& function) {
  if (t_context_depth == 0) return misuse(function + " has no context");
  return function == control().failing_function ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

template <class Handle>
CUresult make(const char* function, Handle* handle, Kind kind, std::vector<char> bytes = {0}) {
  if (const CUresult status = enter(function)) return status;
  if (bytes.empty()) return misuse(std::string(function) + " is asked for nothing");
  *handle = reinterpret_cast<Handle>(bytes.data());
  const char* const key = bytes.data();
  g_objects.emplace(key, Object{kind, std::move(bytes)});
  control().live_handles += kind == Kind::function ? 0 : 1;
  return CUDA_SUCCESS;
}

template <class Handle>
CUresult destroy(const char* function, Handle handle, Kind kind) {
  if (const CUresult status = enter(function)) return status;
  const Object* const object = object_of(handle, kind);
  if (object == nullptr) return misuse(std::string(function) + " is given a bad handle");
  g_objects.erase(object->bytes.data());
  --control().live_handles;
  return CUDA_SUCCESS;
}

CUresult on_stream(const char* function, CUstream stream, const std::function<CUresult(Object&)>& action) {
  if (const CUresult status = enter(function)) return status;
  Object* const object = object_of(stream, Kind::stream);
  return object != nullptr ? action(*object) : misuse(std::string(function) + " is given a bad stream");
}

CUresult queue_copy(const char* function, void* target, bool to_device, const void* source, bool from_device,
                    size_t bytes, CUstream stream) {
  return on_stream(function, stream, [&](Object& queue) {
    if ((to_device && !lies_in(Kind::device_memory, target, bytes)) ||
        (from_device && !lies_in(Kind::device_memory, source, bytes)) || queue.is_capturing)
      return misuse(std::string(function) + " is out of bounds, or captured");
    if (to_device != from_device && !lies_in(Kind::pinned_memory, to_device ? source : target, bytes))
      ++control().pageable_copies;
    queue.work.emplace_back([=] { std::memcpy(target, source, bytes); });
    return CUDA_SUCCESS;
  });
}

template <class Value>
CUresult answer(Value* target, Value value) {
  *target = value;
  return CUDA_SUCCESS;
}

}  // namespace

Control& control() {
  static Control instance;
  return instance;
}

}  // namespace fake_cuda

using namespace fake_cuda;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned flags) { return flags == 0 ? CUDA_SUCCESS : misuse("cuInit has flags"); }
CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) { return answer(bytes, size_t{6} << 30); }

CUresult cuGetErrorName(CUresult status, const char** name) {
  return answer(name, status == CUDA_ERROR_OUT_OF_MEMORY ? +"CUDA_ERROR_OUT_OF_MEMORY" : +"CUDA_ERROR_INVALID_VALUE");
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  std::strncpy(name, "Fake GPU", length);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return answer(value, 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return answer(value, 49152);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return answer(value, 101376);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return answer(value, 3 << 20);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, 28);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, control().capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, control().capability % 10);
    default: return misuse("an unexpected attribute");
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  return answer(context, reinterpret_cast<CUcontext>(&g_context));
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != reinterpret_cast<CUcontext>(&g_context)) return misuse("a bad context is pushed");
  ++t_context_depth;
  ++control().pushed_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (t_context_depth == 0) return misuse("no context is there to pop");
  --t_context_depth;
  --control().pushed_contexts;
  return answer(context, reinterpret_cast<CUcontext>(&g_context));
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return make("cuMemAlloc", address, Kind::device_memory, std::vector<char>(bytes));
}
CUresult cuMemFree(CUdeviceptr address) { return destroy("cuMemFree", address, Kind::device_memory); }

CUresult cuMemAllocHost(void** address, size_t bytes) {
  return make("cuMemAllocHost", address, Kind::pinned_memory, std::vector<char>(bytes));
}
CUresult cuMemFreeHost(void* address) { return destroy("cuMemFreeHost", address, Kind::pinned_memory); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t bytes, CUstream stream) {
  return queue_copy("cuMemcpyHtoDAsync", host_address(target), true, source, false, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return queue_copy("cuMemcpyDtoHAsync", target, false, host_address(source), true, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return queue_copy("cuMemcpyDtoDAsync", host_address(target), true, host_address(source), true, bytes, stream);
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return flags == CU_STREAM_NON_BLOCKING ? make("cuStreamCreate", stream, Kind::stream) : misuse("a stream blocks");
}
CUresult cuStreamDestroy(CUstream stream) { return destroy("cuStreamDestroy", stream, Kind::stream); }

CUresult cuStreamSynchronize(CUstream stream) {
  return on_stream("cuStreamSynchronize", stream, [](Object& queue) {
    if (queue.is_capturing) return misuse("a stream is waited for while it captures");
    for (const std::function<void()>& task : queue.work) task();
    queue.work.clear();
    return CUDA_SUCCESS;
  });
}

// A cubin's string table follows its headers, within the part that is kept here.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const char* const start = static_cast<const char*>(image);
  const bool is_cubin = std::strncmp(start, "\177ELF", 4) == 0;
  if (!is_cubin && std::strstr(start, ".entry") == nullptr) return CUDA_ERROR_INVALID_IMAGE;
  return make("cuModuleLoadData", module, Kind::module, {start, start + (is_cubin ? 1024 : std::strlen(start))});
}
CUresult cuModuleUnload(CUmodule module) { return destroy("cuModuleUnload", module, Kind::module); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  const Object* const image = object_of(module, Kind::module);
  if (image == nullptr ||
      std::string_view(image->bytes.data(), image->bytes.size()).find(name) == std::string_view::npos)
    return misuse(std::string("no module has ") + name);
  return make("cuModuleGetFunction", function, Kind::function, {name, name + std::strlen(name) + 1});
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  if (object_of(function, Kind::function) == nullptr) return misuse("a bad function is described");
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return answer(value, 512);
  return attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? answer(value, 96) : misuse("an unexpected attribute");
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  if (object_of(function, Kind::function) == nullptr || attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return misuse("a bad attribute is set");
  return answer(&control().most_dynamic_bytes, value);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  return on_stream("cuLaunchKernelEx", config->hStream, [&](Object& queue) {
    const Object* const kernel = object_of(function, Kind::function);
    if (kernel == nullptr || config->gridDimX == 0 ||
        config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ != 1 ||
        static_cast<int>(config->sharedMemBytes) > control().most_dynamic_bytes || extra != nullptr)
      return misuse("a launch is malformed");
    Launch launch = {kernel->bytes.data(), config->gridDimX, config->blockDimX};
    launch.overlaps = config->numAttrs == 1 &&
                      config->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                      config->attrs->value.programmaticStreamSerializationAllowed == 1;
    for (size_t i = 0; i < control().pointer_count; ++i) {
      const CUdeviceptr pointer = *static_cast<CUdeviceptr*>(arguments[i]);
      if (pointer != 0 && !lies_in(Kind::device_memory, host_address(pointer), 0))
        return misuse("a launch has a bad pointer");
      launch.pointers.push_back(pointer);
    }
    launch.first_parameter = *static_cast<int32_t*>(arguments[control().pointer_count]);
    launch.is_from_graph = queue.is_capturing;
    (queue.is_capturing ? queue.launches : control().launches).push_back(launch);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) { return make("cuEventCreate", event, Kind::event); }
CUresult cuEventDestroy(CUevent event) { return destroy("cuEventDestroy", event, Kind::event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  Object* const marker = object_of(event, Kind::event);
  if (marker == nullptr) return misuse("a bad event is recorded");
  marker->bytes[0] = 0;
  return on_stream("cuEventRecord", stream, [marker](Object& queue) {
    queue.work.emplace_back([marker] { marker->bytes[0] = 1; });
    return CUDA_SUCCESS;
  });
}

// The header has since moved this name on to a second version. Drivers still have the first.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const auto has_happened = [](const Object* event) { return event != nullptr && event->bytes[0] == 1; };
  if (!has_happened(object_of(start, Kind::event)) || !has_happened(object_of(end, Kind::event)))
    return misuse("an event is timed before it happens");
  return answer(milliseconds, 2.0f);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return on_stream("cuStreamBeginCapture", stream, [mode](Object& queue) {
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) return misuse("a capture would stop other threads' allocations");
    queue.launches.clear();
    return answer(&queue.is_capturing, true);
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  Object* const queue = object_of(stream, Kind::stream);
  if (queue == nullptr || !queue->is_capturing) return misuse("no capture is there to end");
  queue->is_capturing = false;
  const CUresult status = make("cuStreamEndCapture", graph, Kind::graph);
  if (status == CUDA_SUCCESS) object_of(*graph, Kind::graph)->launches = queue->launches;
  return status;
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy("cuGraphDestroy", graph, Kind::graph); }

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  if (object_of(graph, Kind::graph) == nullptr) return misuse("a bad graph is instantiated");
  const CUresult status = make("cuGraphInstantiateWithFlags", executable, Kind::executable);
  if (status == CUDA_SUCCESS)
    object_of(*executable, Kind::executable)->launches = object_of(graph, Kind::graph)->launches;
  return status;
}
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy("cuGraphExecDestroy", graph, Kind::executable); }

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return on_stream("cuGraphLaunch", stream, [graph](Object& /*queue*/) {
    const Object* const executable = object_of(graph, Kind::executable);
    if (executable == nullptr) return misuse("a bad graph is launched");
    control().launches.insert(control().launches.end(), executable->launches.begin(), executable->launches.end());
    return CUDA_SUCCESS;
  });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
