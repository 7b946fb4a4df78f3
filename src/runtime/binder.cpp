#include "runtime/binder.h"

#include "base/byte_count.h"
#include "base/error.h"
#include "runtime/device/device_binder.h"
#include "runtime/device/device_trial.h"

namespace nybble::runtime {
namespace {

Tuner::DeviceTrials trials_on(DeviceModel* device) {
  if (device == nullptr) return {};
  return [device](const Program& program, const Plan& plan, const BoundStep& bound) {
    return make_device_trial(*device, program, plan, bound);
  };
}

}  // namespace

Binder::Binder(const Options& options, Backends backends, Tuner::Store store, DeviceModel* device)
    : options_(options), backends_(backends), device_(device), tuner_(options, std::move(store), trials_on(device)) {}

int64_t held_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Tensor& weight : program.weights) bytes += static_cast<int64_t>(weight.byte_size());
  return bytes;
}

BoundSegment Binder::bind(const Program& program, const Plan& plan, size_t segment, std::span<const int64_t> symbols,
                          int threads) {
  const auto bind_steps = [&](std::optional<Reconsider> reconsider) {
    if (device_ == nullptr) return bind_segment(plan, segment, symbols, backends_, threads, reconsider);
    return bind_with_device(*device_, program, plan, segment, symbols, backends_, threads, reconsider);
  };
  int64_t room = INT64_MAX;
  if (options_.memory_limit != 0 && tuner_.measures()) {
    // Trials come before the arena, and may have its place. A run that will be refused gets none.
    const BoundSegment untuned = bind_steps(std::nullopt);
    room = options_.memory_limit - held_bytes(program) - untuned.port_bytes;
    if (room < untuned.all_arena_bytes()) room = 0;
  }
  const auto tune = [&](std::span<BoundStep> steps) { tuner_.choose(program, plan, steps, room); };
  return bind_steps(tune);
}

void Binder::admit(int64_t needed, std::string_view other_remedy) {
  const int64_t limit = options_.memory_limit;
  if (limit == 0) return;
  if (needed > limit) {
    fail("it needs at least {} bytes ({}), which is over the memory limit. Raise --memory-limit to that, or use {}{}.",
         needed, bytes_text(needed), options_.memory == MemoryMode::low ? "" : "--memory low, ", other_remedy);
  }
  if (device_ != nullptr) return device_->shrink_derived_room(limit - needed);
  if (options_.memory == MemoryMode::high) copies_.shrink_room(limit - needed);
}

void Binder::attach_copies(const Program& program, const Plan& plan, BoundSegment& bound) {
  if (options_.memory == MemoryMode::high && device_ == nullptr) copies_.attach(program, plan, bound);
}

void Binder::make_way_for(FunctionRef<void()> allocate) {
  try {
    return allocate();
  } catch (const std::exception&) {
    if (!copies_.release_all()) throw;
  }
  allocate();
}

int64_t Binder::forecast_copies(const Program& program, const BoundSegment& first_segment, int64_t needed) const {
  const int64_t room = options_.memory_limit == 0 ? INT64_MAX : options_.memory_limit - needed;
  if (device_ != nullptr) return DeviceModel::forecast_derived(program, first_segment, room);
  if (options_.memory != MemoryMode::high) return 0;
  return WeightCopies::forecast(program, program.plan, first_segment, room);
}

}  // namespace nybble::runtime
