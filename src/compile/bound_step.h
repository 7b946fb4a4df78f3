#pragma once

#include <memory>
#include <optional>

#include "plan/backend.h"

namespace nybble {

struct BoundStep {
  const Step* step = nullptr;
  Problem problem;
  // The one that runs it. That is the step's own, unless a device could not.
  const Backend* backend = nullptr;
  BoundKernel kernel;
  // Its launch is not one of its method's own, so the tuner leaves it alone.
  bool is_makeshift = false;
  // On a device, its launch also does the work of so many steps before it, whose own launches are empty.
  size_t joined_steps = 0;
  int64_t scratch_offset = 0;    // In the arena of the side that runs it.
  std::optional<Variant> tuned;  // If a measurement chose the kernel.
  // In the memory of the side that runs it. The model may take it back to make room.
  std::weak_ptr<const void> weights_copy;

  bool is_on_device() const { return kernel.launch->on_device() != nullptr; }
};

}  // namespace nybble
