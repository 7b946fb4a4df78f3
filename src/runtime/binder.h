#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "compile/tuner.h"
#include "runtime/weight_copies.h"

namespace nybble::runtime {

class DeviceModel;

constexpr std::string_view kSmallerInputsRemedy = "fewer --bits or smaller inputs";

// The weights as they are held.
int64_t held_bytes(const Program& program);

// Binds segments as a model's options ask: tuned, within the memory limit, and with dequantised copies. All of the
// model's sessions share it.
class Binder {
 public:
  // The options, the backends and the device must outlive it. There is a device if the first backend is a GPU's.
  Binder(const Options& options, Backends backends, Tuner::Store store, DeviceModel* device = nullptr);

  DeviceModel* device() const { return device_; }

  BoundSegment bind(const Program& program, const Plan& plan, size_t segment, std::span<const int64_t> symbols,
                    int threads);

  // `needed` is what the weights and one session cannot do without. Throws if that is over the limit; what is left is
  // the room for copies. `other_remedy` is advice for the message.
  void admit(int64_t needed, std::string_view other_remedy);

  // These come after a run's other memory, which must not fail for their sake.
  void attach_copies(const Program& program, const Plan& plan, BoundSegment& bound);
  int64_t forecast_copies(const Program& program, const BoundSegment& first_segment, int64_t needed) const;
  // Calls `allocate`, and again without the copies if it fails.
  void make_way_for(FunctionRef<void()> allocate);

  TuningReport tuning() const { return tuner_.report(); }

 private:
  const Options& options_;
  Backends backends_;
  DeviceModel* device_;
  Tuner tuner_;
  WeightCopies copies_;
};

}  // namespace nybble::runtime
