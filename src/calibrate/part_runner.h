// Runs some of a graph's nodes on samples that have come that far.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "measure/samples.h"
#include "runtime/executor.h"
#include "runtime/save.h"

namespace nybble::calibration {

// One sample on its way through a graph.
struct State {
  std::map<ValueId, Tensor> values;
  std::vector<int64_t> symbols;

  // Throws if the sample does not fit the graph's inputs.
  static State entering(const Graph& graph, const Sample& sample);

  int64_t bytes() const;
};

// What every part of one graph is compiled with.
struct PartSettings {
  const Graph& graph;
  Backends backends;
  int threads;
};

class PartRunner {
 public:
  // Runs those of the nodes from `begin` to `end` that `outputs` depend on. `finished` matrices take the place of the
  // graph's own. A language model's samples must each be one whole sequence.
  PartRunner(const PartSettings& settings, size_t begin, size_t end, const std::vector<ValueId>& outputs,
             const runtime::FinishedMatrices& finished = {});
  PartRunner(const PartRunner&) = delete;
  PartRunner& operator=(const PartRunner&) = delete;
  ~PartRunner() = default;

  // The result holds only the outputs.
  State run(const State& state);

 private:
  Graph cut_out(const Graph& graph, size_t begin, size_t end, const std::vector<ValueId>& outputs);
  void number_cached_layers(Graph& part);

  std::vector<ValueId> inputs_;
  std::vector<ValueId> computed_;
  std::vector<ValueId> passed_on_;
  Program program_;
  runtime::Platform platform_;
  runtime::RunState run_state_;
  std::optional<runtime::Executor> executor_;
  std::optional<KvCache> cache_;
  const KvCache* cache_address_ = nullptr;
  Dim cached_rows_;
};

}  // namespace nybble::calibration
