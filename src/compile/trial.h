#pragma once

#include <optional>

#include "compile/bound_step.h"

namespace nybble {

// Memory on which launches of one step can be tried: its real constants, and made-up activations.
class Trial {
 public:
  virtual ~Trial() = default;

  // Leaves the weights as a model's other layers would: out of the nearest caches.
  virtual void cool_weights() = 0;
  // Returns the seconds that it took, if it has a better clock than the caller.
  virtual std::optional<double> run(const Launch& launch) = 0;
  // Whether a launch gives the same answer as the first that was asked about. It comes before any `run` of it.
  virtual bool agrees(const Launch& launch) = 0;
};

// Made-up integers would not be valid indices or positions.
bool can_be_tried(const Plan& plan, const BoundStep& bound);

// What a trial takes, on either side.
int64_t trial_bytes(const Plan& plan, const BoundStep& bound);

// The same in every trial.
Tensor made_up_floats(const Shape& shape);

// What each thread goes through, to cool the weights.
int64_t cooling_bytes();

}  // namespace nybble
