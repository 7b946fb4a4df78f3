#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "compile/bind.h"

namespace nybble::runtime {

// Told of each step after it has run.
using StepObserver = std::function<void(const BoundStep& step, double seconds)>;

// What a segment's steps work on, in one run.
struct Frame {
  const Program& program;
  const Plan& plan;
  std::span<std::byte* const> addresses;  // On the host, of each of the plan's buffers.
  std::byte* arena;
  std::span<const KvCache* const> caches;
  const StepObserver& observer;
};

struct Replay;

// Runs bound segments for one session. This one is the host's; see Platform.
class StepRunner {
 public:
  StepRunner() = default;
  StepRunner(const StepRunner&) = delete;
  StepRunner& operator=(const StepRunner&) = delete;
  virtual ~StepRunner() = default;

  // Finds whatever memory the segment needs beside the host's arena. False if it must be bound again, to need less.
  virtual bool reserve(const BoundSegment& /*bound*/) { return true; }
  // The caller keeps `replay` with the segment, for the next run of it. It must not outlive this.
  virtual void run(const BoundSegment& bound, const Frame& frame, std::shared_ptr<Replay>& replay);

 protected:
  void run_on_host(std::span<const BoundStep> steps, const Frame& frame);

 private:
  std::vector<const std::byte*> reads_;
  std::vector<std::byte*> writes_;
};

// Fills `found` with the uses' addresses, null where one is absent.
template <class Byte>
void find_addresses(std::span<const Use> uses, std::span<std::byte* const> addresses, std::vector<Byte*>& found) {
  found.clear();
  for (const Use& use : uses) found.push_back(use.buffer == kAbsent ? nullptr : addresses[use.buffer]);
}

}  // namespace nybble::runtime
