#include "gpu/drivers/cuda/compiler.h"

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "gpu/device.h"
#include "gpu/drivers/build_log.h"
#include "gpu/drivers/cuda/nvrtc_files.h"
#include "gpu/drivers/shared_library.h"

namespace nybble::gpu::cuda {
namespace {

using NvrtcProgram = struct NvrtcProgramObject*;

// What can be asked of a program: a size, and then so many bytes.
struct ProgramPart {
  int (*size)(NvrtcProgram, size_t*) = nullptr;
  int (*bytes)(NvrtcProgram, char*) = nullptr;

  std::string of(NvrtcProgram program) const {
    size_t count = 0;
    size(program, &count);
    std::string text(count, '\0');
    if (count > 0) bytes(program, text.data());
    return text;
  }
};

struct Nvrtc {
  int (*version)(int*, int*) = nullptr;
  int (*target_count)(int*) = nullptr;
  int (*targets)(int*) = nullptr;
  int (*create)(NvrtcProgram*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(NvrtcProgram*) = nullptr;
  int (*compile)(NvrtcProgram, int, const char* const*) = nullptr;
  ProgramPart log;
  ProgramPart cubin;
  ProgramPart ptx;
  std::string failure;
};

Nvrtc load_nvrtc(int driver_major) {
  SharedLibrary library("NYBBLE_NVRTC_LIBRARY", nvrtc_candidates(driver_major));
  if (library.failure().empty()) open_nvrtc_builtins(library.path_of("nvrtcVersion"));
  Nvrtc nvrtc;
  library.find(nvrtc.version, "nvrtcVersion");
  library.find(nvrtc.target_count, "nvrtcGetNumSupportedArchs");
  library.find(nvrtc.targets, "nvrtcGetSupportedArchs");
  library.find(nvrtc.create, "nvrtcCreateProgram");
  library.find(nvrtc.destroy, "nvrtcDestroyProgram");
  library.find(nvrtc.compile, "nvrtcCompileProgram");
  library.find(nvrtc.log.size, "nvrtcGetProgramLogSize");
  library.find(nvrtc.log.bytes, "nvrtcGetProgramLog");
  library.find(nvrtc.cubin.size, "nvrtcGetCUBINSize");
  library.find(nvrtc.cubin.bytes, "nvrtcGetCUBIN");
  library.find(nvrtc.ptx.size, "nvrtcGetPTXSize");
  library.find(nvrtc.ptx.bytes, "nvrtcGetPTX");
  if (!library.failure().empty())
    nvrtc.failure = library.failure() + "; it comes with the CUDA toolkit, or from `pip install nvidia-cuda-nvrtc`";
  return nvrtc;
}

const Nvrtc& nvrtc(int driver_major) {
  static const Nvrtc& loaded = *new Nvrtc(load_nvrtc(driver_major));
  if (!loaded.failure.empty()) throw DeviceError(loaded.failure);
  return loaded;
}

// The newest that the device can run.
int target_for(const Nvrtc& library, int capability) {
  int count = 0;
  library.target_count(&count);
  std::vector<int> targets(count);
  library.targets(targets.data());
  std::erase_if(targets, [capability](int target) { return target > capability; });
  if (targets.empty()) throw DeviceError(fmt::format("this NVRTC cannot compile for sm_{}", capability));
  return std::ranges::max(targets);
}

}  // namespace

std::string compiler_version(int driver_major) {
  int major = 0;
  int minor = 0;
  nvrtc(driver_major).version(&major, &minor);
  return fmt::format("NVRTC {}.{}", major, minor);
}

Compiled compile_for(int capability, int driver_major, const std::string& text, const std::string& entry) {
  const Nvrtc& library = nvrtc(driver_major);
  const int target = target_for(library, capability);
  const bool is_native = target == capability;
  const std::string architecture = fmt::format("--gpu-architecture={}_{}{}", is_native ? "sm" : "compute", target,
                                               is_native && target == kHopper ? "a" : "");
  // Those two warnings are of unused names.
  const std::array options = {architecture.c_str(), "--std=c++17", "--ptxas-options=-v", "--diag-suppress=177,550"};

  NvrtcProgram program = nullptr;
  if (library.create(&program, text.c_str(), entry.c_str(), 0, nullptr, nullptr) != 0)
    throw build_error(entry, "NVRTC could not read it");
  const std::unique_ptr<NvrtcProgram, int (*)(NvrtcProgram*)> owner(&program, library.destroy);
  if (library.compile(program, options.size(), options.data()) != 0) throw build_error(entry, library.log.of(program));
  return {(is_native ? library.cubin : library.ptx).of(program), library.log.of(program)};
}

}  // namespace nybble::gpu::cuda
