// All that a driver supplies: memory, compilation, queues that record and replay launches, and the device's limits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plan/device_error.h"

namespace nybble::gpu {

enum class Vendor : uint8_t { other, adreno, mali, intel, amd, nvidia, apple };

// Kernels index with 32-bit integers, and round sizes up.
constexpr int64_t kLargestIndexedBuffer = (int64_t{1} << 31) - (1 << 20);

constexpr int kWarpLanes = 32;

// CUDA's capabilities. The first brought bf16, asynchronous copies and a deeper instruction. The second brought kernels
// that overlap, and it alone has wgmma.
constexpr int kAmpere = 80;
constexpr int kHopper = 90;

struct DeviceInfo {
  std::string backend;  // "opencl"
  std::string name;
  std::string driver;  // With its version.
  Vendor vendor = Vendor::other;
  bool is_cpu = false;
  bool is_emulated = false;  // It is chosen for as a GPU is, but runs on the host.
  int compute_units = 1;
  int cpu_registers = 16;  // For vectors.
  int capability = 0;      // CUDA's, as in sm_75.

  int largest_group = 1;  // Work-items in a work-group. A compiled kernel may allow fewer.
  int64_t local_bytes = 0;
  int64_t dynamic_bytes = 0;  // The local memory that a CUDA kernel with no SHARED array may ask for at its launch.
  int64_t cache_bytes = 0;    // Of its last level, if it tells.
  int64_t largest_buffer = 0;
  int64_t memory_bytes = 0;
  int64_t alignment = 128;    // Of a region's offset.
  int64_t largest_image = 0;  // In texels; 0 without images.

  bool has_half = false;  // Arithmetic. Every device can store fp16.
  bool has_subgroups = false;
  bool has_warps = false;  // Its sub-groups have kWarpLanes lanes, which can exchange values.
  bool has_simd_matrices = false;
  bool has_tensor_operations = false;
  bool flushes_subnormals = false;  // It may take those of fp32 for zero.
  bool has_command_buffers = false;
  bool shares_host_memory = false;

  int64_t most_local_bytes(bool is_dynamic) const { return is_dynamic ? dynamic_bytes : local_bytes; }
  // Everything above that a compiled kernel or a tuner's finding depends on.
  std::string key() const;
};

class Memory {
 public:
  explicit Memory(int64_t bytes) : bytes_(bytes) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_;
};

// A kernel sees a region as a pointer, or as a read-only image with four of these in each texel. Only a whole
// buffer can be an image of words.
enum class Texel : uint8_t { none, float32, float16, uint32 };

// With no memory or no bytes, a kernel gets a pointer that it must not follow.
struct Region {
  std::shared_ptr<const Memory> memory;
  int64_t offset = 0;
  int64_t bytes = 0;
  Texel texel = Texel::none;

  static Region whole(std::shared_ptr<const Memory> memory);
  Region part(int64_t start, int64_t size) const;

  bool operator==(const Region&) const = default;
};

// One compiled kernel. Any number of queues and threads may share it.
class Code {
 public:
  virtual ~Code() = default;

  // The kernel's own limits, which the device's do not imply.
  virtual int largest_group() const = 0;
  virtual int64_t local_bytes() const = 0;
  // What Device::load takes. Empty if the driver keeps none.
  virtual std::string binary() const = 0;
};

// A launch, on a grid of one dimension. The kernel takes the regions and then, by value, one struct of 32-bit fields.
struct Call {
  std::shared_ptr<const Code> code;
  int64_t groups = 0;
  int group_size = 1;
  std::vector<Region> regions;
  std::vector<int32_t> params;
  int64_t dynamic_bytes = 0;

  bool operator==(const Call&) const = default;
};

// Calls that run in order, each seeing what the earlier ones wrote. It must not outlive its queue.
class Recording {
 public:
  virtual ~Recording() = default;

  // Replaces the calls, keeping what has not changed. No replay may be under way.
  virtual void update(std::span<const Call> calls) = 0;
  // Queues the calls. It may be called again before they have finished.
  virtual void replay() = 0;
  // Replays and waits. Returns the seconds that the device took, on a queue that was made to be timed.
  virtual double time() = 0;
};

// Work runs in order. Only `finish` waits, and host memory must stay valid until then. For one thread at a time.
class Queue {
 public:
  virtual ~Queue() = default;

  // These three take regions at any offset.
  virtual void write(const Region& target, const std::byte* source) = 0;
  virtual void read(std::byte* target, const Region& source) = 0;
  virtual void copy(const Region& target, const Region& source) = 0;

  // An empty one. Unless it `is_reused`, it spends nothing on making replays cheap.
  virtual std::unique_ptr<Recording> make_recording(bool is_reused) = 0;
  virtual void finish() = 0;

  // Runs the calls once, and waits.
  void run(std::span<const Call> calls);
};

// Any thread may use it. Whatever the device refuses throws a DeviceError. It must outlive all that it makes.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // The contents are undefined.
  virtual std::shared_ptr<const Memory> allocate(int64_t bytes) const = 0;
  // Read-only memory with these contents. If the device shares the host's memory it may use them in place, and then
  // holds `owner`.
  virtual std::shared_ptr<const Memory> share(std::span<const std::byte> bytes,
                                              std::shared_ptr<const void> owner) const = 0;

  // Turns the kernels' dialect into this driver's language.
  virtual std::string_view prelude() const = 0;
  virtual std::shared_ptr<const Code> compile(const std::string& text, const std::string& entry) const = 0;
  virtual std::shared_ptr<const Code> load(std::string_view binary, const std::string& entry) const = 0;

  virtual std::unique_ptr<Queue> make_queue(bool is_timed) const = 0;
};

// What a driver finds. Both throw an Error that says why, if it can find none.
struct Driver {
  std::string_view name;
  std::vector<DeviceInfo> (*list)();
  std::shared_ptr<const Device> (*open)(size_t index);
};

}  // namespace nybble::gpu
