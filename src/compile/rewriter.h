#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace nybble {

// What a rule may ask about the graph.
class Rewriter {
 public:
  // A rule looks at the last node of its pattern, and returns one node that computes the same outputs. The rest of
  // the pattern goes away by itself once nothing else uses it.
  using Rule = std::optional<Node> (*)(Rewriter&, const Node&);

  // Tries the rules on each node in turn, until none applies to it.
  static void apply(Graph& graph, std::span<const Rule> rules);

  Graph& graph() { return graph_; }

  // The node that computes `value`, if it is this kind of operation.
  template <class Record>
  const Node* made_by(ValueId value) const {
    const Node* node = graph_.producer(value);
    return node != nullptr && std::holds_alternative<Record>(node->op) ? node : nullptr;
  }
  const Node* made_by(ValueId value, Function function) const;

  // Being an output of the graph counts as a use.
  bool is_used_once(ValueId value) const { return uses_[value] == 1; }

  // A constant with one element.
  std::optional<float> scalar(ValueId value);
  // A float32 constant that varies along the last axis only, as one number for each of `channels`.
  std::optional<std::vector<float>> per_channel(ValueId value, const Dim& channels);
  ValueId add_vector(const std::vector<float>& values);

 private:
  explicit Rewriter(Graph& graph);
  void hold(const std::vector<ValueId>& values);
  void release(std::vector<ValueId> values);

  Graph& graph_;
  std::vector<int> uses_;
};

bool is_function(const Node& node, Function function);

// A node with `op` and `inputs` that takes the place of `node`.
Node replacing(const Node& node, Op op, std::vector<ValueId> inputs);

}  // namespace nybble
