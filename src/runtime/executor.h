#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "compile/bind.h"
#include "runtime/growing_buffer.h"
#include "runtime/loop_runner.h"
#include "runtime/platform.h"

namespace nybble::runtime {

// What the executors of a plan and of its branches share.
struct RunState {
  const Program& program;
  Platform& platform;
  int threads;
  bool is_admitted = false;  // The caller has checked more than the executor can see against the memory limit.
  std::vector<int64_t> symbols = std::vector<int64_t>(program.symbol_count);
  StepObserver observer = {};
  std::span<const KvCache* const> caches = {};
  std::unique_ptr<StepRunner> steps = platform.make_runner();
};

// Runs one plan for one session. It owns the arenas, and remembers the bindings of recent sizes: a run at one of those
// allocates nothing.
class Executor {
 public:
  Executor(const Plan& plan, RunState& state);

  // The symbols of the inputs must be set.
  void run(std::span<const std::byte* const> inputs, OutputMemory output_memory);

 private:
  struct Binding {
    std::vector<int64_t> symbols;
    BoundSegment segment;
    bool has_run = false;
    std::shared_ptr<Replay> replay;
  };

  struct SegmentState {
    std::vector<Binding> bindings;  // The most recently used first.
    GrowingBuffer arena;
    std::vector<Executor> branches;
    std::vector<GrowingBuffer> branch_outputs;
    std::optional<LoopRunner> loop;
  };

  Binding& binding_for(size_t segment);
  BoundSegment bind(size_t segment) const;
  void end_segment(const Step& step, SegmentState& state);
  void read_sizes(const Step& step);
  void take_branch(const Step& step, SegmentState& state);

  const Plan& plan_;
  RunState& state_;
  std::vector<SegmentState> segments_;
  std::vector<std::byte*> addresses_;    // Of each buffer.
  std::vector<const std::byte*> reads_;  // Of the step that ends a segment.
};

}  // namespace nybble::runtime
