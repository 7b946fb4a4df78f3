#pragma once

#include <span>
#include <vector>

#include "runtime/executor.h"
#include "runtime/output_recycler.h"

namespace nybble::runtime {

// Runs a program on named tensors, which it checks. For one thread at a time.
class Runner {
 public:
  // The program and the platform must outlive it. It runs the main plan, unless it is given one of the companions.
  Runner(const Program& program, Platform& platform, int threads, const Plan* companion = nullptr);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  const Plan& plan() const { return plan_; }
  void observe(StepObserver observer) { state_.observer = std::move(observer); }
  // For a language model's program. They must outlive the runs.
  void use_caches(std::span<const KvCache* const> caches) { state_.caches = caches; }

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);
  // Fills `outputs`, which may be only some of them.
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);

 private:
  void bind_inputs(std::span<const NamedTensor> inputs);

  const Plan& plan_;
  RunState state_;
  Executor executor_;
  std::vector<const std::byte*> input_addresses_;
  std::vector<GrowingBuffer> unwanted_outputs_;
  std::vector<OutputRecycler> new_outputs_;
};

}  // namespace nybble::runtime
