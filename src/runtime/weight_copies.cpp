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

// A device's launch knows the memory mode itself.
int64_t WeightCopies::wanted_bytes(const BoundStep& step) const {
  return mode_ == MemoryMode::high || step.is_on_device() ? step.kernel.launch->copy_bytes() : 0;
}

WeightCopies::Key WeightCopies::key_of(const BoundStep& step, const Tensor& packed) {
  return {packed.data(), step.step->parts().front().method, std::string(step.kernel.launch->copy_form())};
}

int64_t WeightCopies::forecast(const Program& program, const BoundSegment& bound, int64_t room) const {
  const std::scoped_lock lock(mutex_);
  std::set<Key> counted;
  int64_t total = 0;
  for (const BoundStep& step : bound.steps) {
    const int64_t bytes = wanted_bytes(step);
    if (bytes == 0 || bytes > std::min(room, room_) - total) continue;
    const Tensor& packed = *constant_of(program, program.plan, step.step->reads[kWeightsInput]);
    if (counted.insert(key_of(step, packed)).second) total += bytes;
  }
  return total;
}

void WeightCopies::attach(const Program& program, const Plan& plan, BoundSegment& bound, Make make) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<std::byte> spare;
  for (BoundStep& step : bound.steps) {
    const int64_t bytes = wanted_bytes(step);
    if (bytes == 0) continue;
    const Tensor& packed = *constant_of(program, plan, step.step->reads[kWeightsInput]);
    const Key key = key_of(step, packed);
    try {
      if (!copies_.contains(key)) {
        if (bytes > room_ - bytes_) continue;
        if (!spare) spare = allocate(kSpareBytes);
        copies_.emplace(key, Copy{make(step, packed), bytes});
        bytes_ += bytes;
      }
      step.weights_copy = copies_.at(key).memory;
    } catch (const Error&) {           // NOLINT(bugprone-empty-catch): the step does without.
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
  }
}

bool WeightCopies::shrink_room(int64_t room) {
  const std::scoped_lock lock(mutex_);
  room_ = std::clamp<int64_t>(room, 0, room_);
  const bool is_over = bytes_ > room_;
  while (bytes_ > room_) {
    bytes_ -= copies_.begin()->second.bytes;
    copies_.erase(copies_.begin());
  }
  return is_over;
}

void WeightCopies::release_all() {
  const std::scoped_lock lock(mutex_);
  copies_.clear();
  bytes_ = 0;
}

}  // namespace nybble::runtime
