#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "plan/backend.h"

namespace nybble {

struct JoinedStep {
  const Step* step = nullptr;
  Problem problem;
};

struct BoundStep {
  const Step* step = nullptr;
  Problem problem;
  // The one that runs it. That is the step's own, unless a device could not.
  const Backend* backend = nullptr;
  BoundKernel kernel;
  // Its launch is not one of its method's own, so the tuner leaves it alone.
  bool is_makeshift = false;
  int64_t scratch_offset = 0;    // In the arena of the side that runs it.
  std::optional<Variant> tuned;  // If a measurement chose the kernel.
  // The model may take it back to make room.
  std::weak_ptr<const std::byte> weights_copy;
  // The steps after it that its launch runs too.
  std::vector<JoinedStep> joined;

  bool is_on_device() const { return kernel.launch->is_on_device(); }
};

}  // namespace nybble
