#include "runtime/weight_copies.h"

#include <algorithm>
#include <mutex>
#include <new>
#include <set>

#include "base/memory.h"
#include "nybble/error.h"

namespace nybble::runtime {
namespace {

// Set aside, untouched, while copies are made, so that they never take the last of the memory.
constexpr size_t kSpareBytes = size_t{32} << 20;

}  // namespace

WeightCopies::Key WeightCopies::key_of(const Program& program, const Plan& plan, const Step& step) {
  return {program.weights[plan.buffers[step.reads[kWeightsInput].buffer].index].data(), step.method};
}

int64_t WeightCopies::forecast(const Program& program, const Plan& plan, const BoundSegment& bound, int64_t room) {
  std::set<Key> counted;
  int64_t total = 0;
  for (const BoundStep& step : bound.steps) {
    const int64_t bytes = step.kernel.launch->copy_bytes();
    if (bytes > 0 && bytes <= room - total && counted.insert(key_of(program, plan, *step.step)).second) total += bytes;
  }
  return total;
}

void WeightCopies::attach(const Program& program, const Plan& plan, BoundSegment& bound) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::byte> spare;
  for (BoundStep& step : bound.steps) {
    const int64_t bytes = step.kernel.launch->copy_bytes();
    if (bytes == 0) continue;
    const Key key = key_of(program, plan, *step.step);
    try {
      if (!copies_.contains(key)) {
        if (bytes > room_ - bytes_) continue;
        if (!spare) spare = allocate(kSpareBytes);
        const std::shared_ptr<std::byte> memory = allocate(bytes);
        step.kernel.launch->make_copy(key.first, memory.get());
        copies_.emplace(key, Copy{memory, bytes});
        bytes_ += bytes;
      }
      step.weights_copy = copies_.at(key).memory;
    } catch (const Error&) {           // NOLINT(bugprone-empty-catch): the step does without.
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

void WeightCopies::shrink_room(int64_t room) {
  const std::scoped_lock lock(mutex_);
  room_ = std::min(room_, room);
  while (bytes_ > room_) {
    bytes_ -= copies_.begin()->second.bytes;
    copies_.erase(copies_.begin());
  }
}

bool WeightCopies::release_all() {
  const std::scoped_lock lock(mutex_);
  copies_.clear();
  return std::exchange(bytes_, 0) > 0;
}

}  // namespace nybble::runtime
