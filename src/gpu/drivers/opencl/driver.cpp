#include "gpu/drivers/opencl/driver.h"

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"
#include "gpu/drivers/opencl/objects.h"
#include "gpu/kernel_files.h"

namespace nybble::gpu::opencl {
namespace {

std::optional<CommandBufferApi> find_command_buffers(const FoundDevice& device) {
  bool is_whole = device.info.has_command_buffers;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(api().clGetExtensionFunctionAddressForPlatform(device.platform, name));
    is_whole = is_whole && function != nullptr;
  };
  CommandBufferApi functions = {};
  find(functions.create, "clCreateCommandBufferKHR");
  find(functions.add_kernel, "clCommandNDRangeKernelKHR");
  find(functions.finalize, "clFinalizeCommandBufferKHR");
  find(functions.enqueue, "clEnqueueCommandBufferKHR");
  find(functions.release, "clReleaseCommandBufferKHR");
  return is_whole ? std::optional(functions) : std::nullopt;
}

Context make_context(const FoundDevice& device) {
  const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                              reinterpret_cast<cl_context_properties>(device.platform), 0};
  Context context = {device};
  context.handle = create("start", api().clCreateContext, properties, 1, &device.id, nullptr, nullptr);
  context.command_buffers = find_command_buffers(device);
  return context;
}

class OpenClDevice final : public Device {
 public:
  explicit OpenClDevice(const FoundDevice& device)
      : context_(make_context(device)),
        placing_queue_(create("make a queue", api().clCreateCommandQueue, context(), device.id, 0)) {}

  const DeviceInfo& info() const override { return context_.device.info; }

  std::shared_ptr<const Memory> allocate(int64_t bytes) const override {
    return std::make_shared<Buffer>(bytes, make_buffer(CL_MEM_READ_WRITE, bytes, nullptr));
  }

  std::shared_ptr<const Memory> share(std::span<const std::byte> bytes,
                                      std::shared_ptr<const void> owner) const override {
    if (bytes.empty()) return allocate(0);
    // Drivers for GPUs use host memory in place only if it is whole pages, and otherwise keep a second copy.
    constexpr uintptr_t kPage = 4096;
    constexpr uintptr_t kWidestLoad = 64;
    const auto address = reinterpret_cast<uintptr_t>(bytes.data());
    const bool is_in_place = info().shares_host_memory && address % (info().is_cpu ? kWidestLoad : kPage) == 0;
    // The pages may be mapped read-only, and a driver pins them for writing unless the host promises not to.
    const cl_mem_flags source = is_in_place ? CL_MEM_USE_HOST_PTR | CL_MEM_HOST_READ_ONLY : CL_MEM_COPY_HOST_PTR;
    Owned<cl_mem> handle =
        make_buffer(CL_MEM_READ_ONLY | source, std::ssize(bytes), const_cast<std::byte*>(bytes.data()));
    return std::make_shared<Buffer>(std::ssize(bytes), std::move(handle), is_in_place ? std::move(owner) : nullptr);
  }

  std::string_view prelude() const override { return kernel_file("drivers/opencl/prelude.cl"); }

  std::shared_ptr<const Code> compile(const std::string& text, const std::string& entry) const override {
    const char* start = text.c_str();
    return std::make_shared<Program>(
        context_, create("read a kernel", api().clCreateProgramWithSource, context(), 1, &start, nullptr), entry);
  }

  std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const override {
    const auto* start = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t size = binary.size();
    return std::make_shared<Program>(context_,
                                     create("load a kernel", api().clCreateProgramWithBinary, context(), 1,
                                            &context_.device.id, &size, &start, nullptr),
                                     entry);
  }

  std::unique_ptr<Queue> make_queue(bool is_timed) const override { return opencl::make_queue(context_, is_timed); }

 private:
  cl_context context() const { return context_.handle.get(); }

  // Drivers put off allocating until first use. Moving the buffer to the device brings a failure forward to here, where
  // there is still a way round it.
  Owned<cl_mem> make_buffer(cl_mem_flags flags, int64_t bytes, void* contents) const {
    const std::string action = fmt::format("hold {} more", bytes_text(bytes));
    Owned<cl_mem> buffer =
        create(action, api().clCreateBuffer, context(), flags, std::max<int64_t>(bytes, 1), contents);
    cl_mem handle = buffer.get();
    const cl_mem_migration_flags migration = contents == nullptr ? CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED : 0;
    check(api().clEnqueueMigrateMemObjects(placing_queue_.get(), 1, &handle, migration, 0, nullptr, nullptr), action);
    check(api().clFinish(placing_queue_.get()), action);
    return buffer;
  }

  Context context_;
  Owned<cl_command_queue> placing_queue_;
};

}  // namespace

std::vector<DeviceInfo> list_devices() {
  std::vector<DeviceInfo> infos;
  for (FoundDevice& device : find_devices()) infos.push_back(std::move(device.info));
  return infos;
}

std::shared_ptr<const Device> open_device(size_t index) {
  return std::make_shared<OpenClDevice>(find_devices().at(index));
}

}  // namespace nybble::gpu::opencl
