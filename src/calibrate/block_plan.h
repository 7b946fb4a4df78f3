// A rewritten graph, cut into runs of nodes that are calibrated one after another.
#pragma once

#include <map>
#include <vector>

#include "compile/recipe.h"
#include "ir/graph.h"
#include "quant/layer_weights.h"
#include "runtime/part_runner.h"

namespace nybble::calibration {

using runtime::PartRunner, runtime::PartSettings, runtime::State;

// Layers that multiply the same inputs, and so share their statistics.
struct Stage {
  std::vector<size_t> nodes;
  bool can_scale_inputs = false;
  bool can_shift = false;
};

struct Block {
  size_t begin = 0;
  size_t end = 0;
  std::vector<Stage> stages;
  std::vector<ValueId> outputs;  // What later blocks need, or the graph's outputs.
};

// A matrix that may be quantised, or the stack of a layer's experts, which have one format.
struct Subject {
  MatrixKey key;
  const Weights* weights = nullptr;  // As its first layer has them, with the factors that that folded in.
  std::string name;                  // Of that layer.
  std::vector<size_t> blocks;        // Those that use it, in order.
  int64_t uses = 0;
  bool is_looked_up = false;

  // Of one expert, if it has those.
  const WeightShape& shape() const { return weights->matrices().front().format.shape; }
  // Such a matrix must be finished before the statistics of its later uses are known.
  bool is_shared() const { return uses > 1; }
};

struct BlockPlan {
  std::vector<Block> blocks;
  std::vector<Subject> subjects;
  std::map<MatrixKey, size_t> subject_index;

  size_t subject_of(const Graph& graph, size_t node) const {
    return subject_index.at(matrix_key(*graph.weights_of(graph.nodes[node])));
  }
};

// Blocks end where few activations are alive. The subjects are the matrices that `recipe` may quantise.
// Those in a branch or a Lookup are in no stage. The graph must outlive the result.
BlockPlan plan_blocks(const Graph& graph, const GraphRecipe& recipe);

}  // namespace nybble::calibration
