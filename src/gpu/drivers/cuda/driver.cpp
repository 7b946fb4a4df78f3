#include "gpu/drivers/cuda/driver.h"

#include <algorithm>
#include <array>

#include "base/byte_count.h"
#include "base/error.h"
#include "gpu/drivers/cuda/compiler.h"
#include "gpu/drivers/cuda/objects.h"
#include "gpu/kernel_files.h"

namespace nybble::gpu::cuda {
namespace {

struct FoundGpu {
  int handle = 0;
  int driver_major = 0;
  bool overlaps_kernels = false;
  DeviceInfo info;
};

FoundGpu describe_gpu(int ordinal) {
  FoundGpu gpu;
  check(api().device(&gpu.handle, ordinal), "be found");
  const auto attribute = [&](DeviceAttribute name) {
    int value = 0;
    check(api().device_attribute(&value, name, gpu.handle), "describe itself");
    return value;
  };
  int version = 0;
  size_t memory = 0;
  std::array<char, 256> name = {};
  check(api().driver_version(&version), "describe its driver");
  check(api().device_memory(&memory, gpu.handle), "describe its memory");
  check(api().device_name(name.data(), name.size() - 1, gpu.handle), "name itself");
  gpu.info = common_info(10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor));
  gpu.driver_major = version / 1000;
  constexpr int kFirstOverlappingGraphs = 12030;
  gpu.overlaps_kernels = gpu.info.capability >= kHopper && version >= kFirstOverlappingGraphs;

  DeviceInfo& info = gpu.info;
  info.name = printable(name.data());
  info.driver = fmt::format("sm_{}, CUDA {}.{}", info.capability, gpu.driver_major, version % 1000 / 10);
  info.compute_units = attribute(kMultiprocessors);
  info.largest_group = attribute(kThreadsPerBlock);
  info.local_bytes = attribute(kSharedBytesPerBlock);
  info.dynamic_bytes = attribute(kDynamicBytesPerBlock);
  info.cache_bytes = attribute(kLevel2Bytes);
  info.memory_bytes = static_cast<int64_t>(memory);
  info.largest_buffer = std::min(info.largest_buffer, info.memory_bytes);
  return gpu;
}

std::vector<FoundGpu> find_gpus() {
  int count = 0;
  check(api().device_count(&count), "be counted");
  std::vector<FoundGpu> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (FoundGpu gpu = describe_gpu(ordinal); gpu.info.capability >= kOldestCapability) gpus.push_back(std::move(gpu));
  }
  if (gpus.empty()) fail("there is no device of sm_{} or later", kOldestCapability);
  return gpus;
}

FoundGpu with_compiler(FoundGpu gpu) {
  gpu.info.driver += ", " + compiler_version(gpu.driver_major);
  return gpu;
}

// It shares the primary context with whatever else in the process uses CUDA, and never lets go of it.
class CudaDevice final : public Device {
 public:
  explicit CudaDevice(FoundGpu gpu) : gpu_(std::move(gpu)) {
    check(api().retain_context(&context_, gpu_.handle), "start");
  }

  const DeviceInfo& info() const override { return gpu_.info; }

  std::shared_ptr<const Memory> allocate(int64_t bytes) const override {
    return std::make_shared<Allocation>(bytes, create(context_, fmt::format("hold {} more", bytes_text(bytes)),
                                                      api().allocate, &Api::free, std::max<int64_t>(bytes, 1)));
  }

  std::shared_ptr<const Memory> share(std::span<const std::byte> bytes,
                                      std::shared_ptr<const void> /*owner*/) const override {
    const Region region = Region::whole(allocate(std::ssize(bytes)));
    if (bytes.empty()) return region.memory;
    const InContext in_context(context_);
    const Owned<Stream> stream =
        create(context_, "make a stream", api().create_stream, &Api::destroy_stream, kNonBlockingStream);
    check(api().upload(Allocation::address_of(region), bytes.data(), bytes.size(), stream.get()), "take weights");
    check(api().synchronize(stream.get()), "take weights");
    return region.memory;
  }

  std::string_view prelude() const override { return cuda::prelude(); }

  std::shared_ptr<const Code> compile(const std::string& text, const std::string& entry) const override {
    return load(compile_for(gpu_.info.capability, gpu_.driver_major, text, entry).image, entry);
  }

  std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const override {
    return std::make_shared<LoadedModule>(context_, std::string(binary), entry, gpu_.info.dynamic_bytes);
  }

  std::unique_ptr<Queue> make_queue(bool /*is_timed*/) const override {
    return cuda::make_queue(context_, gpu_.overlaps_kernels);
  }

 private:
  FoundGpu gpu_;
  ContextHandle context_ = nullptr;
};

}  // namespace

LoadedModule::LoadedModule(ContextHandle context, std::string image, const std::string& entry, int64_t dynamic_bytes)
    : image_(std::move(image)),
      module_(create(context, "load the kernel " + entry, api().load_module, &Api::unload_module, image_.c_str())) {
  const InContext in_context(context);
  check(api().find_function(&function_, module_.get(), ("kernel_" + entry).c_str()), "find the kernel " + entry);
  check(api().function_attribute(&largest_group_, kFunctionThreads, function_), "describe a kernel");
  check(api().function_attribute(&local_bytes_, kFunctionSharedBytes, function_), "describe a kernel");
  check(api().set_function_attribute(function_, kFunctionDynamicBytes, static_cast<int>(dynamic_bytes - local_bytes_)),
        "give a kernel its shared memory");
}

std::string_view prelude() {
  static const std::string& text = *new std::string(
      joined_files({"drivers/cuda/instructions.cl", "drivers/cuda/wgmma.cl", "drivers/cuda/prelude.cl"}));
  return text;
}

DeviceInfo common_info(int capability) {
  return {.backend = "cuda",
          .vendor = Vendor::nvidia,
          .capability = capability,
          .largest_group = 1024,
          .local_bytes = 48 << 10,
          .dynamic_bytes = (capability >= kHopper   ? 227
                            : capability >= kAmpere ? 99
                                                    : 64)
                           << 10,
          .largest_buffer = kLargestIndexedBuffer,
          .alignment = 256,
          .has_half = true,
          .has_subgroups = true,
          .has_warps = true,
          .has_command_buffers = true};
}

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> infos;
  for (FoundGpu& gpu : find_gpus()) infos.push_back(with_compiler(std::move(gpu)).info);
  return infos;
}

std::shared_ptr<const Device> open_device(size_t index) {
  return std::make_shared<CudaDevice>(with_compiler(find_gpus().at(index)));
}

}  // namespace nybble::gpu::cuda
