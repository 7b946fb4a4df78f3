#include "gpu/drivers/opencl/discovery.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"

namespace nybble::gpu::opencl {
namespace {

// From the extensions' and later versions' specifications, so that headers of any age will do.
constexpr cl_device_info kMostSubgroups = 0x105C;
constexpr cl_device_info kCommandBufferQueueNeeds = 0x12AA;

// Zero if the device does not know the question.
template <class Value>
Value ask(cl_device_id device, cl_device_info name) {
  Value value = {};
  return api().clGetDeviceInfo(device, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : Value();
}

std::string ask_text(cl_device_id device, cl_device_info name) {
  size_t size = 0;
  api().clGetDeviceInfo(device, name, 0, nullptr, &size);
  std::string text(size, '\0');
  api().clGetDeviceInfo(device, name, size, text.data(), nullptr);
  text.erase(text.find_last_not_of(std::string_view(" \0", 2)) + 1);
  return printable(text);
}

Vendor vendor_of(const std::string& description) {
  constexpr auto kMarks = std::to_array<std::pair<std::string_view, Vendor>>({{"QUALCOMM", Vendor::adreno},
                                                                              {"Adreno", Vendor::adreno},
                                                                              {"Mali", Vendor::mali},
                                                                              {"Intel", Vendor::intel},
                                                                              {"Advanced Micro", Vendor::amd},
                                                                              {"AMD", Vendor::amd},
                                                                              {"NVIDIA", Vendor::nvidia},
                                                                              {"Apple", Vendor::apple}});
  for (const auto& [mark, vendor] : kMarks) {
    if (description.find(mark) != std::string::npos) return vendor;
  }
  return Vendor::other;
}

int largest_group(cl_device_id device) {
  std::vector<size_t> sizes(std::max(ask<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 3U), 1);
  api().clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizes.size() * sizeof(size_t), sizes.data(), nullptr);
  return static_cast<int>(
      std::clamp<size_t>(std::min(sizes[0], ask<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)), 1, 1 << 16));
}

FoundDevice describe_device(cl_platform_id platform, cl_device_id id) {
  const std::string extensions = " " + ask_text(id, CL_DEVICE_EXTENSIONS) + " ";
  const auto has = [&](const std::string& name) { return extensions.find(" " + name + " ") != std::string::npos; };
  const auto ask_size = [id](cl_device_info name) { return static_cast<int64_t>(ask<cl_ulong>(id, name)); };
  const std::string version = ask_text(id, CL_DEVICE_VERSION);

  DeviceInfo info = {.backend = "opencl", .name = ask_text(id, CL_DEVICE_NAME)};
  info.driver = fmt::format("{}, driver {}", version, ask_text(id, CL_DRIVER_VERSION));
  info.is_cpu = (ask<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
  if (!info.is_cpu) info.vendor = vendor_of(ask_text(id, CL_DEVICE_VENDOR) + info.name);
  info.compute_units = std::max(static_cast<int>(ask<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS)), 1);
  // Of the common CPUs, only those with vectors of 256 bits have as few as 16.
  info.cpu_registers = ask<cl_uint>(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT) == 8 ? 16 : 32;
  info.largest_group = largest_group(id);
  info.local_bytes = ask_size(CL_DEVICE_LOCAL_MEM_SIZE);
  info.cache_bytes = ask_size(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE);
  info.largest_buffer = std::min(ask_size(CL_DEVICE_MAX_MEM_ALLOC_SIZE), kLargestIndexedBuffer);
  info.memory_bytes = ask_size(CL_DEVICE_GLOBAL_MEM_SIZE);
  info.alignment = std::max<int64_t>(std::bit_ceil(ask<cl_uint>(id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8), 128);
  if (ask<cl_bool>(id, CL_DEVICE_IMAGE_SUPPORT) != 0)
    info.largest_image = static_cast<int64_t>(ask<size_t>(id, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE));
  info.flushes_subnormals = (ask<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) == 0;
  info.has_half = has("cl_khr_fp16");
  info.has_command_buffers = has("cl_khr_command_buffer") && ask<cl_bitfield>(id, kCommandBufferQueueNeeds) == 0;
  info.shares_host_memory = ask<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;

  // Intel's sub-groups work in OpenCL C 1.2. The standard ones need the device's later language.
  std::string language = "1.2";
  info.has_subgroups = has("cl_intel_subgroups");
  const bool is_third = version.starts_with("OpenCL 3");
  if (!info.has_subgroups && (is_third ? ask<cl_uint>(id, kMostSubgroups) > 0 : has("cl_khr_subgroups"))) {
    info.has_subgroups = true;
    language = is_third ? "3.0" : "2.0";
  }
  return {platform, id, std::move(info), fmt::format("-cl-std=CL{} -w", language)};
}

bool is_usable(cl_device_id id) {
  const std::string version = ask_text(id, CL_DEVICE_VERSION);
  return ask<cl_bool>(id, CL_DEVICE_AVAILABLE) != 0 && ask<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) != 0 &&
         ask<cl_bool>(id, CL_DEVICE_ENDIAN_LITTLE) != 0 && !version.starts_with("OpenCL 1.0") &&
         !version.starts_with("OpenCL 1.1");
}

// A loader with no platform, and a platform with no device, answer with an error.
template <class Handle, class Query>
std::vector<Handle> list_handles(const Query& query) {
  cl_uint count = 0;
  if (query(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Handle> handles(count);
  if (count == 0 || query(count, handles.data(), nullptr) != CL_SUCCESS) return {};
  return handles;
}

}  // namespace

std::vector<FoundDevice> find_devices() {
  const std::vector<cl_platform_id> platforms = list_handles<cl_platform_id>(api().clGetPlatformIDs);
  if (platforms.empty()) throw DeviceError("no vendor's OpenCL driver is installed");
  std::vector<FoundDevice> found;
  for (cl_platform_id platform : platforms) {
    const auto query = [platform](cl_uint count, cl_device_id* ids, cl_uint* total) {
      return api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids, total);
    };
    for (cl_device_id id : list_handles<cl_device_id>(query)) {
      if (is_usable(id)) found.push_back(describe_device(platform, id));
    }
  }
  if (found.empty()) throw DeviceError("the installed drivers have no device with OpenCL 1.2 and a compiler");
  return found;
}

}  // namespace nybble::gpu::opencl
