#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/shape.h"
#include "gpu/drivers/cuda/objects.h"

namespace nybble::gpu::cuda {
namespace {

// Transfers from ordinary memory make the host wait for the stream. Small ones, such as a token's, go through this much
// pinned memory instead.
constexpr int64_t kStagingBytes = 4 << 20;

struct Launcher {
  Stream stream;
  bool overlaps_kernels;

  Status launch(const Call& call) const {
    std::vector<Address> addresses(call.regions.size());
    std::vector<void*> arguments(call.regions.size());
    for (size_t i = 0; i < call.regions.size(); ++i) {
      addresses[i] = Allocation::address_of(call.regions[i]);
      arguments[i] = &addresses[i];
    }
    arguments.push_back(const_cast<int32_t*>(call.params.data()));
    const LaunchAttribute overlap = {kProgrammaticSerialization, {1}};
    const LaunchConfig config = {.grid = {static_cast<unsigned>(call.groups), 1, 1},
                                 .block = {static_cast<unsigned>(call.group_size), 1, 1},
                                 .dynamic_bytes = static_cast<unsigned>(call.dynamic_bytes),
                                 .stream = stream,
                                 .attributes = &overlap,
                                 .attribute_count = overlaps_kernels ? 1U : 0U};
    return api().launch(&config, static_cast<const LoadedModule&>(*call.code).function(), arguments.data(), nullptr);
  }
};

class CudaRecording final : public Recording {
 public:
  CudaRecording(ContextHandle context, Launcher launcher, bool is_reused)
      : context_(context), launcher_(launcher), is_reused_(is_reused) {}

  void update(std::span<const Call> calls) override {
    if (std::ranges::equal(calls, calls_)) return;
    graph_ = {};
    replays_ = 0;
    calls_.assign(calls.begin(), calls.end());
  }

  void replay() override {
    const InContext in_context(context_);
    // What runs only once is not worth a graph.
    if (++replays_ == 2 && is_reused_ && !calls_.empty()) capture();
    if (graph_) return check(api().launch_graph(graph_.get(), launcher_.stream), "replay its graph");
    for (const Call& call : calls_) check(launcher_.launch(call), "launch a kernel");
  }

  double time() override {
    const InContext in_context(context_);
    for (Owned<Event>& event : events_) {
      if (!event) event = create(context_, "make a timer", api().create_event, &Api::destroy_event, 0);
    }
    check(api().record_event(events_[0].get(), launcher_.stream), "start a timer");
    replay();
    check(api().record_event(events_[1].get(), launcher_.stream), "stop a timer");
    check(api().synchronize(launcher_.stream), "finish its work");
    float milliseconds = 0;
    check(api().elapsed_time(&milliseconds, events_[0].get(), events_[1].get()), "time a kernel");
    return milliseconds / 1000;
  }

 private:
  // If the driver refuses any of this, plain launches serve.
  void capture() {
    if (api().begin_capture(launcher_.stream, kThreadLocalCapture) != kSuccess) return;
    const bool is_whole =
        std::ranges::all_of(calls_, [&](const Call& call) { return launcher_.launch(call) == kSuccess; });
    Graph captured = nullptr;
    if (api().end_capture(launcher_.stream, &captured) != kSuccess) return;
    const Owned<Graph> owner(context_, captured, &Api::destroy_graph);
    ExecutableGraph executable = nullptr;
    if (is_whole && api().instantiate(&executable, captured, 0) == kSuccess)
      graph_ = {context_, executable, &Api::destroy_executable};
  }

  ContextHandle context_;
  Launcher launcher_;
  bool is_reused_;
  std::vector<Call> calls_;
  uint64_t replays_ = 0;
  Owned<ExecutableGraph> graph_;
  Owned<Event> events_[2];
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(ContextHandle context, bool overlaps_kernels)
      : context_(context),
        overlaps_kernels_(overlaps_kernels),
        stream_(create(context, "make a stream", api().create_stream, &Api::destroy_stream, kNonBlockingStream)) {}

  void write(const Region& target, const std::byte* source) override {
    if (target.bytes == 0) return;
    const InContext in_context(context_);
    std::byte* const staged = stage(target.bytes);
    if (staged != nullptr) std::memcpy(staged, source, target.bytes);
    check(
        api().upload(Allocation::address_of(target), staged != nullptr ? staged : source, target.bytes, stream_.get()),
        "take a tensor");
  }

  void read(std::byte* target, const Region& source) override {
    if (source.bytes == 0) return;
    const InContext in_context(context_);
    std::byte* const staged = stage(source.bytes);
    check(api().download(staged != nullptr ? staged : target, Allocation::address_of(source), source.bytes,
                         stream_.get()),
          "give back a tensor");
    if (staged != nullptr) arrivals_.push_back({target, staged, source.bytes});
  }

  void copy(const Region& target, const Region& source) override {
    NYBBLE_ASSERT(target.bytes == source.bytes);
    if (source.bytes == 0) return;
    const InContext in_context(context_);
    check(api().copy(Allocation::address_of(target), Allocation::address_of(source), source.bytes, stream_.get()),
          "copy a buffer");
  }

  std::unique_ptr<Recording> make_recording(bool is_reused) override {
    return std::make_unique<CudaRecording>(context_, Launcher{stream_.get(), overlaps_kernels_}, is_reused);
  }

  void finish() override {
    const std::vector<Arrival> arrivals = std::exchange(arrivals_, {});
    staged_bytes_ = 0;
    const InContext in_context(context_);
    check(api().synchronize(stream_.get()), "finish its work");
    for (const Arrival& arrival : arrivals) std::memcpy(arrival.target, arrival.staged, arrival.bytes);
  }

 private:
  struct Arrival {
    std::byte* target;
    const std::byte* staged;
    int64_t bytes;
  };

  // Pinned memory until the next `finish`, or null if there is not that much.
  std::byte* stage(int64_t bytes) {
    if (bytes > kStagingBytes - staged_bytes_) return nullptr;
    if (void* memory = nullptr; !staging_ && api().allocate_pinned(&memory, kStagingBytes) == kSuccess)
      staging_ = {context_, memory, &Api::free_pinned};
    if (!staging_) return nullptr;
    return static_cast<std::byte*>(staging_.get()) + std::exchange(staged_bytes_, round_up(staged_bytes_ + bytes, 64));
  }

  ContextHandle context_;
  bool overlaps_kernels_;
  Owned<Stream> stream_;
  Owned<void*> staging_;
  int64_t staged_bytes_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace

std::unique_ptr<Queue> make_queue(ContextHandle context, bool overlaps_kernels) {
  return std::make_unique<CudaQueue>(context, overlaps_kernels);
}

}  // namespace nybble::gpu::cuda
