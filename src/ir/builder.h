#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/infer.h"
#include "quant/input_transform.h"

namespace nybble {

// Computes a foldable value and keeps it in the graph as a constant. The reference kernels do this, from a later layer.
using ConstantFolder = const Tensor& (*)(Graph&, ValueId);

// Grows a graph. It infers each node's types, and folds shape arithmetic into Dims as it goes.
class Builder {
 public:
  explicit Builder(ConstantFolder folder) : folder_(folder) {}

  Graph& graph() { return graph_; }
  // By value: adding to the graph moves its values.
  Type type(ValueId value) const { return graph_.type(value); }
  Dims shape(ValueId value) const { return graph_.shape(value); }
  DType dtype(ValueId value) const { return graph_.type(value).dtype; }
  int64_t rank(ValueId value) const { return graph_.type(value).rank(); }
  bool is_foldable(ValueId value) const { return graph_.values[value].is_foldable; }

  // The name that the next nodes get.
  void name_nodes(std::string name) { node_name_ = std::move(name); }
  const std::string& node_name() const { return node_name_; }
  Assumptions assume() { return {graph_.requirements, node_name_}; }

  Dim new_length(std::string name, int64_t typical) {
    return Dim::length_symbol((*symbol_count_)++, std::move(name), typical);
  }
  ValueId input(std::string name, Type type);
  void output(std::string name, ValueId value) { graph_.outputs.push_back({std::move(name), value}); }

  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(double value, DType dtype);
  ValueId sizes(Sizes sizes);

  std::vector<ValueId> add_with_outputs(Op op, std::vector<ValueId> inputs);
  ValueId add(Op op, std::vector<ValueId> inputs) { return add_with_outputs(std::move(op), std::move(inputs))[0]; }
  ValueId apply(Function function, std::vector<ValueId> inputs) {
    return add(Elementwise{function}, std::move(inputs));
  }

  // These add no node when there is nothing to change.
  ValueId cast(ValueId value, DType dtype);
  ValueId reshape(ValueId value, Dims shape);
  ValueId expand(ValueId value, const Dims& shape);
  ValueId transpose(ValueId value, Shape order);
  ValueId move_axis(ValueId value, int64_t from, int64_t to);
  // The part of one axis from `start`.
  ValueId narrow(ValueId value, int64_t axis, Dim start, Dim size);

  // The input of a layer whose weights call for this.
  ValueId transform_input(ValueId x, const InputTransform& transform);

  // The value's elements, if they depend only on constants.
  std::optional<Tensor> constant_of(ValueId value);
  // Gives a foldable value's elements when it is called, whatever becomes of the graph. The tensors that it may read
  // are added to `sources`.
  std::function<Tensor()> deferred(ValueId value, std::vector<std::shared_ptr<SourceTensor>>& sources) const;
  // The elements of a small integer tensor, if they depend only on constants and shapes.
  std::optional<Sizes> sizes_of(ValueId value);
  // The same for any integer tensor of a fixed size: where they depend on data, they become new symbols.
  Dims read_sizes(ValueId value);

  // A builder for a branch of a node in this graph. See control_flow.h.
  Builder nested() const;

 private:
  std::optional<Sizes> try_folding(const Op& op, const std::vector<ValueId>& inputs, const Type& result);

  Graph graph_;
  ConstantFolder folder_;
  std::string node_name_;
  std::shared_ptr<int> symbol_count_ = std::make_shared<int>(0);
};

}  // namespace nybble
