#include "runtime/platform.h"

#include "base/byte_count.h"
#include "base/error.h"
#include "base/memory.h"

namespace nybble::runtime {
namespace {

const Options& untuned_options() {
  static const Options options = {.tune = TuneMode::off};
  return options;
}

}  // namespace

Platform::Platform(Backends backends) : Platform(untuned_options(), backends, {}) {}

Platform::Platform(const Options& options, Backends backends, Tuner::Store store, Tuner::DeviceTrials device_trials)
    : options_(options),
      backends_(backends),
      tuner_(options, std::move(store), std::move(device_trials)),
      copies_(options.memory) {}

int64_t held_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Tensor& weight : program.weights) bytes += static_cast<int64_t>(weight.byte_size());
  return bytes;
}

BoundSegment Platform::bind(const Program& program, const Plan& plan, size_t segment, std::span<const int64_t> symbols,
                            int threads) {
  int64_t room = INT64_MAX;
  if (options_.memory_limit != 0 && tuner_.measures()) {
    // Trials come before the arena, and may have its place. A run that will be refused gets none.
    const BoundSegment untuned = bind_steps(plan, segment, symbols, threads, std::nullopt);
    room = options_.memory_limit - held_bytes(program) - untuned.port_bytes;
    if (room < untuned.all_arena_bytes()) room = 0;
  }
  const auto tune = [&](std::span<BoundStep> steps) { tuner_.choose(program, plan, steps, room); };
  return bind_steps(plan, segment, symbols, threads, tune);
}

BoundSegment Platform::bind_steps(const Plan& plan, size_t segment, std::span<const int64_t> symbols, int threads,
                                  std::optional<Reconsider> reconsider) {
  return bind_segment(plan, segment, symbols, backends_, threads, reconsider);
}

void Platform::admit(int64_t needed, std::string_view other_remedy) {
  const int64_t limit = options_.memory_limit;
  if (limit == 0) return;
  if (needed > limit) {
    fail("it needs at least {} bytes ({}), which is over the memory limit. Raise --memory-limit to that, or use {}{}.",
         needed, bytes_text(needed), options_.memory == MemoryMode::low ? "" : "--memory low, ", other_remedy);
  }
  shrink_room_for_copies(limit - needed);
}

void Platform::shrink_room_for_copies(int64_t room) {
  if (copies_.shrink_room(room)) release_sessions();
}

std::shared_ptr<const void> Platform::make_copy(const BoundStep& step, const Tensor& packed) {
  const std::shared_ptr<std::byte> memory = allocate(step.kernel.launch->copy_bytes());
  step.kernel.launch->make_copy(packed.data(), memory.get());
  return memory;
}

void Platform::attach_copies(const Program& program, const Plan& plan, BoundSegment& bound) {
  copies_.attach(program, plan, bound,
                 [this](const BoundStep& step, const Tensor& packed) { return make_copy(step, packed); });
}

void Platform::make_way_for(FunctionRef<void()> allocate) {
  try {
    return allocate();
  } catch (const std::exception&) {
    copies_.release_all();
    release_sessions();
  }
  allocate();
}

int64_t Platform::forecast_copies(const Program& program, const BoundSegment& first_segment, int64_t needed) const {
  const int64_t room = options_.memory_limit == 0 ? INT64_MAX : options_.memory_limit - needed;
  return copies_.forecast(program, first_segment, room);
}

}  // namespace nybble::runtime
