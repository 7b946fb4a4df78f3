#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "compile/tuner.h"
#include "runtime/step_runner.h"
#include "runtime/weight_copies.h"

namespace nybble::runtime {

constexpr std::string_view kSmallerInputsRemedy = "fewer --bits or smaller inputs";

// The weights as they are held.
int64_t held_bytes(const Program& program);

// What one model runs on: memory, copies of weights, binding and running, as its options ask. This class is the host
// alone, and DevicePlatform adds a GPU to it. The rest of the runtime does not ask which it has. All of the model's
// sessions share it.
class Platform {
 public:
  // The backends must outlive it. Without options, kernels are chosen by estimate and memory has no limit.
  explicit Platform(Backends backends);
  // So must the options.
  Platform(const Options& options, Backends backends, Tuner::Store store, Tuner::DeviceTrials device_trials = {});
  Platform(const Platform&) = delete;
  Platform& operator=(const Platform&) = delete;
  virtual ~Platform() = default;

  // For CompileSettings::device_bytes.
  virtual int64_t room_for_weights() const { return INT64_MAX; }
  // Puts a program's weights where its steps will find them. If they do not fit after all, it holds none of them and
  // gives false, and there is less room for the next try. The program must outlive its sessions.
  virtual bool load(const Program& /*program*/) { return true; }
  // Comes before any binding. Gives the store for the kinds that are on a device. The model's memory is forecast for
  // one sequence of `context` tokens, which are read `chunk` at a time.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a device keeps it.
  virtual KvStore* keep_caches(std::shared_ptr<const CacheLayout> /*layout*/, int64_t /*context*/, int64_t /*chunk*/) {
    return nullptr;
  }
  virtual std::unique_ptr<StepRunner> make_runner() { return std::make_unique<StepRunner>(); }

  BoundSegment bind(const Program& program, const Plan& plan, size_t segment, std::span<const int64_t> symbols,
                    int threads);

  // `needed` is what the weights and one session cannot do without. Throws if that is over the limit; what is left is
  // the room for copies. `other_remedy` is advice for the message.
  void admit(int64_t needed, std::string_view other_remedy);

  // These come after a run's other memory, which must not fail for their sake.
  void attach_copies(const Program& program, const Plan& plan, BoundSegment& bound);
  int64_t forecast_copies(const Program& program, const BoundSegment& first_segment, int64_t needed) const;
  // Calls `allocate`, and if that fails, again without the copies.
  void make_way_for(FunctionRef<void()> allocate);

  const Options& options() const { return options_; }
  TuningReport tuning() const { return tuner_.report(); }

 protected:
  virtual BoundSegment bind_steps(const Plan& plan, size_t segment, std::span<const int64_t> symbols, int threads,
                                  std::optional<Reconsider> reconsider);
  virtual std::shared_ptr<const void> make_copy(const BoundStep& step, const Tensor& packed);
  // Makes the sessions let go of what they can make again, and so of the copies that were given up.
  virtual void release_sessions() {}

  void shrink_room_for_copies(int64_t room);

  const Options& options_;
  Backends backends_;

 private:
  Tuner tuner_;
  WeightCopies copies_;
};

}  // namespace nybble::runtime
