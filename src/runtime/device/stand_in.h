#pragma once

#include <map>
#include <mutex>

#include "compile/bound_step.h"

namespace nybble::runtime {

// Runs on the host the steps that were planned for a device. Any thread may use it.
class StandIns {
 public:
  // The host's backends must outlive it.
  explicit StandIns(Backends backends) : backends_(backends) {}

  const Backend& backend_for(const Step& step) const { return *plan_for(step).backend; }

  // Gives the step its backend and kernel. `packed` are its weights as the device has them, if it has any.
  void bind(BoundStep& bound, const Tensor* packed);

  // Of the weights that have been packed again for the host.
  int64_t weight_bytes() const;

 private:
  struct HostPlan {
    const Backend* backend;
    Choice choice;
    Step step;
  };

  HostPlan plan_for(const Step& planned) const;
  PackedWeights repacked(const HostPlan& plan, const BoundStep& bound, const Tensor& packed);

  Backends backends_;
  mutable std::mutex mutex_;
  std::map<std::pair<const std::byte*, std::string_view>, PackedWeights> weights_;  // By the device's, and the layout.
};

}  // namespace nybble::runtime
