// A Metal device, behind the same bridge as Apple's. It keeps the rules of Metal's documents and validation layer.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "base/error.h"
#include "base/memory.h"
#include "gpu/drivers/emulated/driver.h"
#include "gpu/drivers/emulated/launch.h"
#include "gpu/drivers/metal/driver.h"
#include "gpu/kernel_files.h"

namespace nybble::gpu::emulated {
namespace {

using metal::Family;

constexpr int kMostThreads = 1024;
constexpr int64_t kThreadgroupBytes = 32 << 10;
constexpr size_t kBufferIndices = 31;
constexpr size_t kMostInlineBytes = 4096;

// Metal may take fp32's subnormal numbers for zero.
class FlushedSubnormals {
#if defined(__x86_64__)
 public:
  FlushedSubnormals() { _mm_setcsr(earlier_ | kFlushResults | kFlushOperands); }
  FlushedSubnormals(const FlushedSubnormals&) = delete;
  FlushedSubnormals& operator=(const FlushedSubnormals&) = delete;
  ~FlushedSubnormals() { _mm_setcsr(earlier_); }

 private:
  static constexpr unsigned kFlushResults = 1 << 15;
  static constexpr unsigned kFlushOperands = 1 << 6;
  unsigned earlier_ = _mm_getcsr();
#endif
};

struct HostBuffer {
  std::span<std::byte> bytes;
  std::shared_ptr<std::byte> owner;
};

metal::Buffer buffer_over(std::span<std::byte> bytes, std::shared_ptr<std::byte> owner) {
  return {std::make_shared<HostBuffer>(bytes, std::move(owner)), bytes.data()};
}

void dispatch(const metal::Command& command) {
  HostLaunch launch = {
      *static_cast<const HostCode*>(command.pipeline), command.groups, command.group_size, {}, command.params};
  launch.insist(command.buffers.size() < kBufferIndices, "it has too many buffers");
  launch.insist(command.params.size_bytes() <= kMostInlineBytes, "its parameters are too large for setBytes");
  for (const metal::Binding& binding : command.buffers) {
    launch.insist(binding.buffer != nullptr, "an argument has no buffer");
    const std::span<std::byte> whole = static_cast<const HostBuffer*>(binding.buffer)->bytes;
    launch.insist(binding.offset % 16 == 0 && binding.offset + std::max<int64_t>(binding.bytes, 1) <= std::ssize(whole),
                  "an offset is not aligned, or not within its buffer");
    launch.buffers.push_back(whole.subspan(binding.offset, binding.bytes));
  }
  [[maybe_unused]] const FlushedSubnormals flushed;
  launch.run(kMostThreads, kThreadgroupBytes);
}

class EmulatedBridge final : public metal::Bridge {
 public:
  explicit EmulatedBridge(std::vector<Family> families) : families_(std::move(families)) {}

  metal::Facts facts() const override {
    return {"Emulated Metal device", "g++", kMostThreads, kThreadgroupBytes, int64_t{4} << 30, int64_t{8} << 30, true};
  }

  bool supports(Family family) const override { return std::ranges::count(families_, family) > 0; }

  metal::Buffer make_buffer(int64_t bytes) const override {
    if (bytes == 0 || bytes > facts().largest_buffer) return {};
    try {
      const std::shared_ptr<std::byte> memory = allocate(bytes);
      std::memset(memory.get(), kUnwritten, bytes);
      return buffer_over({memory.get(), static_cast<size_t>(bytes)}, memory);
    } catch (const Error&) {
      return {};
    }
  }

  metal::Buffer wrap_pages(std::span<const std::byte> pages) const override {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    NYBBLE_ASSERT(reinterpret_cast<uintptr_t>(pages.data()) % page == 0 && pages.size() % page == 0);
    return buffer_over({const_cast<std::byte*>(pages.data()), pages.size()}, nullptr);
  }

  metal::Pipeline make_pipeline(const std::string& text, const std::string& function,
                                metal::Language language) const override {
    if (language == metal::Language::version4 && !supports(Family::metal4))
      return {.log = "error: this system has no Metal 4"};
    const std::string entry = function.substr(std::strlen("kernel_"));
    const auto code = std::make_shared<HostCode>(compile_for_host(metal_as_host_text(text, language), entry), entry);
    return {code, code->largest_group(), code->local_bytes()};
  }

  metal::Handle make_queue() const override { return std::make_shared<int>(); }

  metal::Outcome run(void* /*queue*/, std::span<const metal::Batch> batches) const override {
    const auto start = std::chrono::steady_clock::now();
    for (const metal::Batch& batch : batches) {
      for (const metal::Command* command : batch) dispatch(*command);
    }
    return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
  }

 private:
  std::vector<Family> families_;
};

std::shared_ptr<const metal::Bridge> newest_bridge() {
  return make_metal_bridge({Family::apple7, Family::apple10, Family::metal3, Family::metal4});
}

}  // namespace

std::string metal_as_host_text(std::string text, metal::Language language) {
  const auto replace = [&text](std::string_view line, std::string_view replacement) {
    if (const size_t place = text.find(line); place != std::string::npos) text.replace(place, line.size(), replacement);
  };
  // C++ has no such attributes, and no word that both declares a local array and qualifies a pointer.
  replace("uint own_##attribute [[attribute]]", "BuiltIn<attribute> own_##attribute");
  replace("#define SHARED threadgroup", "#define SHARED LOCAL_ARRAY threadgroup");
  replace("#include <metal_stdlib>",
          joined_files({"drivers/emulated/metal_types.cl", "drivers/emulated/metal_stdlib.cl"}));
  if (language == metal::Language::version4) {
    replace("#include <metal_tensor>", joined_files({"drivers/emulated/metal_tensor.cl"}));
    replace("#include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>",
            joined_files({"drivers/emulated/metal_primitives.cl"}));
  }
  return text;
}

std::shared_ptr<const metal::Bridge> make_metal_bridge(std::vector<Family> families) {
  return std::make_shared<EmulatedBridge>(std::move(families));
}

std::vector<DeviceInfo> list_metal_devices() {
  DeviceInfo info = metal::describe(*newest_bridge());
  info.backend = "metal-emulated";
  info.is_emulated = true;
  return {info};
}

std::shared_ptr<const Device> open_metal_device(size_t index) {
  return metal::make_device(newest_bridge(), list_metal_devices().at(index));
}

}  // namespace nybble::gpu::emulated
