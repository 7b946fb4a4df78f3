#include "reference/fold.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "quant/source_tensor.h"
#include "reference/backend.h"

namespace nybble::reference {
namespace {

Operand operand_of(const Tensor& tensor) { return {true, tensor.dtype(), tensor.shape(), tensor.size()}; }

void fold_node(Graph& graph, const Node& node) {
  DimEvaluator evaluate({});
  if (std::holds_alternative<Reshape>(node.op)) {  // Weights stay mapped.
    Value& result = graph.values[node.outputs[0]];
    result.constant = graph.values[node.inputs[0]].constant.value().reshaped(evaluate(result.type.shape));
    return;
  }

  Problem problem = {node.op};
  std::vector<const std::byte*> inputs;
  for (const ValueId id : node.inputs) {
    const Tensor* tensor = id == kAbsent ? nullptr : &graph.values[id].constant.value();
    problem.inputs.push_back(tensor != nullptr ? operand_of(*tensor) : Operand());
    inputs.push_back(tensor != nullptr ? tensor->data() : nullptr);
  }
  std::vector<std::byte*> outputs;
  for (const ValueId id : node.outputs) {
    Tensor* tensor = nullptr;
    if (id != kAbsent)
      tensor = &graph.values[id].constant.emplace(Tensor::zeros(graph.type(id).dtype, evaluate(graph.shape(id))));
    problem.outputs.push_back(tensor != nullptr ? operand_of(*tensor) : Operand());
    outputs.push_back(tensor != nullptr ? tensor->mutable_data() : nullptr);
  }
  if (!problem.writes_nothing()) backend().bind({}, problem).launch->run({inputs, outputs});
  for (const ValueId id : node.inputs) {
    if (id != kAbsent) release_mapped_pages(graph.values[id].constant.value());
  }
}

}  // namespace

const Tensor& fold_constant(Graph& graph, ValueId value) {
  NYBBLE_ASSERT(graph.values[value].is_foldable);
  const auto is_pending = [&](ValueId id) { return id != kAbsent && !graph.values[id].constant; };
  // A stack of our own, since a chain of nodes may be longer than the call stack is deep.
  std::vector<ValueId> wanted = {value};
  while (!wanted.empty()) {
    if (!is_pending(wanted.back())) {
      wanted.pop_back();
      continue;
    }
    if (Value& leaf = graph.values[wanted.back()]; leaf.producer < 0) {
      leaf.constant = leaf.source->read();
      continue;
    }
    const Node& node = *graph.producer(wanted.back());
    if (const auto missing = std::ranges::find_if(node.inputs, is_pending); missing != node.inputs.end()) {
      wanted.push_back(*missing);
    } else {
      in_context(fmt::format("node '{}'", printable(node.name)), [&] { fold_node(graph, node); });
      for (const ValueId output : node.outputs) {
        if (output != kAbsent && graph.values[output].source) graph.values[output].source->is_read = true;
      }
    }
  }
  return graph.values[value].constant.value();
}

}  // namespace nybble::reference
