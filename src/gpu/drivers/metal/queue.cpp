#include <cstring>
#include <utility>

#include "base/error.h"
#include "gpu/drivers/metal/objects.h"

namespace nybble::gpu::metal {
namespace {

// macOS ends a command buffer that keeps the GPU from the display for long. And the first starts while the rest are
// encoded.
constexpr size_t kMostBatchedCommands = 32;

// The commands point into the calls, which keep their buffers and pipelines alive.
struct CommandList {
  std::vector<Call> calls;
  std::vector<Command> commands;
};

// The host can reach all memory, so a transfer is a plain copy once earlier calls have finished. Calls wait until then.
class MetalQueue final : public Queue {
 public:
  MetalQueue(const Bridge& bridge, Region filler)
      : bridge_(bridge), filler_(std::move(filler)), queue_(bridge.make_queue()) {
    if (!queue_) throw DeviceError("the device could not make a queue");
  }

  void write(const Region& target, const std::byte* source) override {
    finish();
    if (target.bytes > 0) std::memcpy(SharedMemory::address_of(target), source, target.bytes);
  }

  void read(std::byte* target, const Region& source) override {
    finish();
    if (source.bytes > 0) std::memcpy(target, SharedMemory::address_of(source), source.bytes);
  }

  void copy(const Region& target, const Region& source) override {
    NYBBLE_ASSERT(target.bytes == source.bytes);
    if (source.bytes > 0) write(target, SharedMemory::address_of(source));
  }

  std::unique_ptr<Recording> make_recording(bool /*is_reused*/) override {
    return std::make_unique<MetalRecording>(*this);
  }

  void finish() override { run_waiting(); }

 private:
  class MetalRecording final : public Recording {
   public:
    explicit MetalRecording(MetalQueue& queue) : queue_(queue) {}

    void update(std::span<const Call> calls) override { list_ = queue_.prepare(calls); }
    void replay() override { queue_.waiting_.push_back(list_); }

    double time() override {
      queue_.finish();
      replay();
      return queue_.run_waiting();
    }

   private:
    MetalQueue& queue_;
    std::shared_ptr<const CommandList> list_ = std::make_shared<CommandList>();
  };

  std::shared_ptr<const CommandList> prepare(std::span<const Call> calls) const {
    auto list = std::make_shared<CommandList>();
    list->calls.assign(calls.begin(), calls.end());
    list->commands.reserve(calls.size());
    for (const Call& call : list->calls) {
      Command command = {
          static_cast<const PipelineCode&>(*call.code).state(), call.groups, call.group_size, {}, call.params};
      command.buffers.reserve(call.regions.size());
      for (const Region& region : call.regions)
        command.buffers.push_back(SharedMemory::binding_of(region.memory && region.bytes > 0 ? region : filler_));
      list->commands.push_back(std::move(command));
    }
    return list;
  }

  // Returns the device's seconds.
  double run_waiting() {
    const std::vector<std::shared_ptr<const CommandList>> lists = std::exchange(waiting_, {});
    std::vector<Batch> batches;
    for (const std::shared_ptr<const CommandList>& list : lists) {
      for (const Command& command : list->commands) {
        if (batches.empty() || batches.back().size() == kMostBatchedCommands) batches.emplace_back();
        batches.back().push_back(&command);
      }
    }
    if (batches.empty()) return 0;
    const Outcome outcome = bridge_.run(queue_.get(), batches);
    if (!outcome.failure.empty()) throw DeviceError(fmt::format("the device failed: {}", printable(outcome.failure)));
    return outcome.seconds;
  }

  const Bridge& bridge_;
  Region filler_;
  Handle queue_;
  std::vector<std::shared_ptr<const CommandList>> waiting_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Bridge& bridge, Region filler) {
  return std::make_unique<MetalQueue>(bridge, std::move(filler));
}

}  // namespace nybble::gpu::metal
