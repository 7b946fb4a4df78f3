// The few calls to Metal that the driver makes. apple_bridge.mm is the real one, and the only code that needs Apple's
// compiler. The emulator has another.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace nybble::gpu::metal {

// Values of MTLGPUFamily and MTLLanguageVersion. Older SDKs have no names for the newer ones.
enum class Family : uint16_t { apple7 = 1007, apple10 = 1010, metal3 = 5001, metal4 = 5002 };
enum class Language : uint32_t { version3 = 3 << 16, version4 = 4 << 16 };

// It keeps one of Metal's objects alive.
using Handle = std::shared_ptr<void>;

struct Facts {
  std::string name;
  std::string system;  // Which holds the driver and the compiler.
  int largest_group = 0;
  int64_t local_bytes = 0;
  int64_t largest_buffer = 0;
  int64_t memory_bytes = 0;
  bool has_unified_memory = false;
};

// With shared storage. It has no handle if Metal refuses.
struct Buffer {
  Handle handle;
  std::byte* contents = nullptr;
};

// Without a handle, it has the compiler's log.
struct Pipeline {
  Handle handle;
  int largest_group = 0;
  int64_t local_bytes = 0;
  std::string log;
};

struct Binding {
  void* buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;  // Only the emulator needs it.
};

// Buffers take the indices from 0, and the parameters the next.
struct Command {
  void* pipeline = nullptr;
  int64_t groups = 0;
  int group_size = 0;
  std::vector<Binding> buffers;
  std::span<const int32_t> params;
};

// One command buffer's.
using Batch = std::vector<const Command*>;

struct Outcome {
  double seconds = 0;
  std::string failure;
};

// One MTLDevice. Any thread may use it.
class Bridge {
 public:
  virtual ~Bridge() = default;

  virtual Facts facts() const = 0;
  virtual bool supports(Family family) const = 0;

  virtual Buffer make_buffer(int64_t bytes) const = 0;
  // They must be whole pages, and outlive the buffer.
  virtual Buffer wrap_pages(std::span<const std::byte> pages) const = 0;
  // With fast math off.
  virtual Pipeline make_pipeline(const std::string& text, const std::string& function, Language language) const = 0;
  virtual Handle make_queue() const = 0;
  // Runs them in order, and waits for the last.
  virtual Outcome run(void* queue, std::span<const Batch> batches) const = 0;
};

// Only on macOS. The system's default comes first.
std::vector<std::shared_ptr<const Bridge>> apple_bridges();

}  // namespace nybble::gpu::metal
