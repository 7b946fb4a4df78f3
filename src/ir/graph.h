#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/ops.h"
#include "nybble/tensor.h"
#include "quant/weights.h"

namespace nybble {

constexpr size_t kMostAxes = 12;

using ValueId = int32_t;
constexpr ValueId kAbsent = -1;

struct Type {
  DType dtype = DType::float32;
  Dims shape;

  int64_t rank() const { return std::ssize(shape); }
  Dim bytes() const { return product(shape) * static_cast<int64_t>(size_of(dtype)); }
  bool operator==(const Type&) const = default;
};

struct SourceTensor;

// A graph input, a node's output, a constant, or a layer's weights.
struct Value {
  Type type;
  std::optional<Tensor> constant;
  std::shared_ptr<const Weights> weights;
  int32_t producer = -1;     // The index of the node that computes it.
  bool is_foldable = false;  // It is a constant, or depends only on constants.
  // Of a foldable value that the model's files name. If no node computes the value, folding reads it from here.
  std::shared_ptr<SourceTensor> source;
};

struct Graph;

struct Node {
  std::string name;  // Of the node in the source model.
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Graph> branches;  // Of an If or a Loop. They share the enclosing graph's symbols.

  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
};

// What shape inference had to assume about the symbols, to be checked when they are known.
struct Requirement {
  Dim condition;  // Holds when it is not 0.
  std::string node;
  std::string message;  // Each "{}" stands for the next of `shapes`.
  std::vector<Dims> shapes;

  // The message, with the symbols' values if there is an evaluator.
  std::string explain(DimEvaluator* evaluate) const;
};

struct Port {
  std::string name;
  ValueId value = kAbsent;
};

struct NamedGraph;

// Nodes are in an order that can run. Symbols are numbered in the order in which they become known.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Requirement> requirements;
  // Only a model's main graph has these: its other graphs, such as an encoder or a vision tower. Each has its own
  // symbols and runs by itself, and weights that several use are held once.
  std::vector<NamedGraph> companions;

  const Type& type(ValueId value) const { return values[value].type; }
  const Dims& shape(ValueId value) const { return type(value).shape; }
  const Node* producer(ValueId value) const;
  // Null unless the node is a layer whose weights are known before it runs.
  const Weights* weights_of(const Node& node) const;

  ValueId add_value(Value value);
  ValueId add_constant(Tensor tensor);
  ValueId add_source(std::shared_ptr<SourceTensor> tensor);
  // Copies a foldable value of another graph, with the nodes that it needs.
  ValueId copy_foldable(const Graph& from, ValueId value);
  // `shape` is [rows, channels, kernel...].
  ValueId add_weights(Weights weights, Dims shape);
  // Appends a node whose output values exist.
  void append(Node node);

  // Drops the nodes that no output depends on, and lets go of the constants that only they used.
  void remove_dead_nodes();
};

struct NamedGraph {
  std::string name;
  Graph graph;
};

}  // namespace nybble
