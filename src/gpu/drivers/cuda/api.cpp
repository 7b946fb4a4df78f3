#include "gpu/drivers/cuda/api.h"

#include "base/error.h"
#include "gpu/drivers/shared_library.h"
#include "plan/device_error.h"

namespace nybble::gpu::cuda {
namespace {

struct Library {
  Api functions;
  std::string failure;
};

std::string status_name(const Api& functions, Status status) {
  const char* name = nullptr;
  return functions.error_name(status, &name) == kSuccess ? name : fmt::format("CUDA error {}", status);
}

Library load_library() {
  SharedLibrary shared("NYBBLE_CUDA_LIBRARY", {"libcuda.so.1"});
  Api functions;
#define NYBBLE_FIND(member, name, parameters) shared.find(functions.member, #name);
  NYBBLE_CUDA_FUNCTIONS(NYBBLE_FIND)
#undef NYBBLE_FIND
  if (!shared.failure().empty()) return {{}, shared.failure() + "; it comes with NVIDIA's driver"};
  const Status status = functions.init(0);
  if (status == kSuccess) return {functions};
  return {{},
          status == kNoDevice ? "there is no device" : "the driver did not start: " + status_name(functions, status)};
}

const Library& library() {
  static const Library& loaded = *new Library(load_library());
  return loaded;
}

}  // namespace

const Api& api() {
  if (!library().failure.empty()) throw DeviceError(library().failure);
  if (is_forked_child()) throw DeviceError("CUDA does not work in a fork of a process that has used a GPU");
  return library().functions;
}

const Api* api_for_release() noexcept { return is_forked_child() ? nullptr : &library().functions; }

void check(Status status, std::string_view action) {
  if (status == kSuccess) return;
  throw DeviceError(fmt::format("the device {} {} ({})", status == kOutOfMemory ? "has no room to" : "could not",
                                action, status_name(api(), status)));
}

InContext::InContext(ContextHandle context) { check(api().push_context(context), "be used by this thread"); }

InContext::~InContext() {
  ContextHandle context = nullptr;
  if (const Api* functions = api_for_release()) functions->pop_context(&context);
}

}  // namespace nybble::gpu::cuda
