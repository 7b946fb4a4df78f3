#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "compile/bind.h"
#include "runtime/growing_buffer.h"
#include "runtime/loop_runner.h"

namespace nybble::runtime {

class Binder;
class DeviceSession;
struct Replay;

// Told of each step after it has run.
using StepObserver = std::function<void(const BoundStep& step, double seconds)>;

// What the executors of a plan and of its branches share.
struct RunState {
  const Program& program;
  Backends backends;
  int threads;
  std::vector<int64_t> symbols;
  StepObserver observer;
  std::span<const KvCache* const> caches;
  Binder* binder = nullptr;               // Without one, kernels are chosen by estimate and memory has no limit.
  bool is_admitted = false;               // The caller has checked more than the executor can see against the limit.
  std::shared_ptr<DeviceSession> device;  // The first executor makes it, if the binder has a device.
};

// Runs one plan for one session. It owns the arenas, and remembers the bindings of recent sizes: a run at one of those
// allocates nothing.
class Executor {
 public:
  Executor(const Plan& plan, RunState& state);
  Executor(Executor&&) = default;
  ~Executor();

  // The symbols of the inputs must be set.
  void run(std::span<const std::byte* const> inputs, OutputMemory output_memory);

 private:
  struct Binding {
    std::vector<int64_t> symbols;
    BoundSegment segment;
    bool has_run = false;
    std::shared_ptr<Replay> replay;
  };

  struct Operands {
    std::vector<const std::byte*> reads;
    std::vector<std::byte*> writes;
  };

  struct SegmentState {
    std::vector<Binding> bindings;  // The most recently used first.
    uint64_t retreats = 0;          // The device's, when they were made.
    GrowingBuffer arena;
    std::vector<Executor> branches;
    std::vector<GrowingBuffer> branch_outputs;
    std::optional<LoopRunner> loop;
  };

  void run_segments(std::span<const std::byte* const> inputs, OutputMemory output_memory);
  Binding& binding_for(size_t segment);
  Binding& binding_on_device(size_t segment);
  BoundSegment bind(size_t segment) const;
  std::byte* reserve_arena(size_t segment, int64_t bytes);
  // The result points into `operands`.
  Arguments gather(const Step& step, Operands& operands) const;
  void run_steps(const Binding& binding, std::byte* arena);
  void run_step(const BoundStep& bound, std::byte* arena);
  void end_segment(const Step& step, SegmentState& state);
  void read_sizes(const Step& step);
  void take_branch(const Step& step, SegmentState& state);

  const Plan& plan_;
  RunState& state_;
  std::vector<SegmentState> segments_;
  std::vector<std::byte*> addresses_;  // Of each buffer.
  Operands operands_;
  std::array<Operands, kMostJoinedSteps - 1> joined_operands_;
  std::array<Arguments, kMostJoinedSteps - 1> joined_arguments_;
};

}  // namespace nybble::runtime
