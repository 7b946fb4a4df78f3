#include "runtime/binder.h"

#include "base/byte_count.h"
#include "base/error.h"

namespace nybble::runtime {

int64_t held_bytes(const Program& program) {
  int64_t bytes = 0;
  for (const Tensor& weight : program.weights) bytes += static_cast<int64_t>(weight.byte_size());
  return bytes;
}

BoundSegment Binder::bind(const Program& program, const Plan& plan, size_t segment, std::span<const int64_t> symbols,
                          int threads) {
  int64_t room = INT64_MAX;
  if (options_.memory_limit != 0 && tuner_.measures()) {
    // Trials come before the arena, and may have its place. A run that will be refused gets none.
    const BoundSegment untuned = bind_segment(plan, segment, symbols, backends_, threads);
    room = options_.memory_limit - held_bytes(program) - untuned.port_bytes;
    if (room < untuned.arena_bytes) room = 0;
  }
  const auto tune = [&](std::span<BoundStep> steps) { tuner_.choose(program, plan, steps, room); };
  return bind_segment(plan, segment, symbols, backends_, threads, tune);
}

void Binder::admit(int64_t needed, std::string_view other_remedy) {
  const int64_t limit = options_.memory_limit;
  if (limit == 0) return;
  if (needed > limit) {
    fail("it needs at least {} bytes ({}), which is over the memory limit. Raise --memory-limit to that, or use {}{}.",
         needed, bytes_text(needed), options_.memory == MemoryMode::low ? "" : "--memory low, ", other_remedy);
  }
  if (options_.memory == MemoryMode::high) copies_.shrink_room(limit - needed);
}

void Binder::attach_copies(const Program& program, const Plan& plan, BoundSegment& bound) {
  if (options_.memory == MemoryMode::high) copies_.attach(program, plan, bound);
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
  if (options_.memory != MemoryMode::high) return 0;
  const int64_t room = options_.memory_limit == 0 ? INT64_MAX : options_.memory_limit - needed;
  return WeightCopies::forecast(program, program.plan, first_segment, room);
}

}  // namespace nybble::runtime
