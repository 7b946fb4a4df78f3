#include "runtime/step_runner.h"

#include <chrono>

#include "base/cancellation.h"
#include "base/error.h"
#include "plan/device_error.h"

namespace nybble::runtime {

void StepRunner::run(const BoundSegment& bound, const Frame& frame, std::shared_ptr<Replay>& /*replay*/) {
  run_on_host(bound.steps, frame);
}

void StepRunner::run_on_host(std::span<const BoundStep> steps, const Frame& frame) {
  using Clock = std::chrono::steady_clock;
  for (const BoundStep& bound : steps) {
    Cancellation::current().check();
    find_addresses(bound.step->reads, frame.addresses, reads_);
    find_addresses(bound.step->writes, frame.addresses, writes_);
    const Clock::time_point start = frame.observer ? Clock::now() : Clock::time_point();
    try {
      const std::shared_ptr<const void> copy = bound.weights_copy.lock();
      bound.kernel.launch->run({reads_, writes_, frame.arena + bound.scratch_offset, frame.caches,
                                static_cast<const std::byte*>(copy.get())});
    } catch (const DeviceError&) {
      throw;  // From a step in pieces. It has no remedy yet.
    } catch (const Error& error) {
      fail("node '{}': {}", printable(bound.step->name), error.what());
    }
    if (frame.observer) frame.observer(bound, std::chrono::duration<double>(Clock::now() - start).count());
  }
}

}  // namespace nybble::runtime
