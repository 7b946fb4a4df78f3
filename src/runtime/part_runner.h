// Runs some of a graph's nodes on samples that have come that far.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "runtime/executor.h"
#include "runtime/save.h"

namespace nybble::runtime {

// One sample on its way through a graph.
struct State {
  std::map<ValueId, Tensor> values;
  std::vector<int64_t> symbols;
  // By layer, the pages of the keys and values that a later layer shares.
  std::map<int64_t, std::vector<std::shared_ptr<void>>> shared_keys = {};

  // Throws if the sample does not fit the graph's inputs.
  static State entering(const Graph& graph, std::span<const NamedTensor> sample);

  int64_t bytes() const;
};

// The inputs of a language model's graph for one whole sequence. Logits are wanted of its last rows, by default all.
std::vector<NamedTensor> decoder_inputs(const DecoderInfo& info, const std::vector<int32_t>& tokens,
                                        int64_t wanted = INT32_MAX);

// For each value, the last node that reads it. That is past the end for an output, and -1 for what is not computed.
std::vector<int64_t> find_last_readers(const Graph& graph);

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
             const FinishedMatrices& finished = {});
  PartRunner(const PartRunner&) = delete;
  PartRunner& operator=(const PartRunner&) = delete;
  ~PartRunner() = default;

  // The result holds only the outputs.
  State run(const State& state);

 private:
  Graph cut_out(const Graph& graph, size_t begin, size_t end, const std::vector<ValueId>& outputs);
  void lay_out_cache();
  KvCache cache_for(const State& state) const;

  std::vector<ValueId> inputs_;
  std::vector<ValueId> computed_;
  std::vector<ValueId> passed_on_;
  Program program_;
  Platform platform_;
  RunState run_state_;
  std::optional<Executor> executor_;
  // Each layer is a kind of its own, so that its pages can be handed on.
  std::shared_ptr<CacheLayout> layout_ = std::make_shared<CacheLayout>();
  std::map<int64_t, size_t> kinds_;
  std::set<int64_t> shared_later_;
  Dim cached_rows_;
};

}  // namespace nybble::runtime
