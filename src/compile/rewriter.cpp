#include "compile/rewriter.h"

#include <algorithm>

#include "base/elements.h"
#include "base/mapped_file.h"
#include "reference/fold.h"

namespace nybble {

Rewriter::Rewriter(Graph& graph) : graph_(graph), uses_(graph.values.size()) {
  for (const Node& node : graph.nodes) hold(node.inputs);
  for (const Port& output : graph.outputs) ++uses_[output.value];
}

void Rewriter::apply(Graph& graph, std::span<const Rule> rules) {
  Rewriter rewriter(graph);
  for (Node& node : graph.nodes) {
    if (node.outputs.empty() || graph.values[node.outputs[0]].is_foldable) continue;
    for (size_t next = 0; next < rules.size();) {
      std::optional<Node> replacement = rules[next++](rewriter, node);
      if (!replacement) continue;
      rewriter.hold(replacement->inputs);
      rewriter.release(node.inputs);
      node = std::move(*replacement);
      next = 0;
    }
  }
  graph.remove_dead_nodes();
}

void Rewriter::hold(const std::vector<ValueId>& values) {
  uses_.resize(graph_.values.size());
  for (const ValueId value : values) {
    if (value != kAbsent) ++uses_[value];
  }
}

void Rewriter::release(std::vector<ValueId> values) {
  const auto is_unused = [this](ValueId value) { return value == kAbsent || uses_[value] == 0; };
  while (!values.empty()) {
    const ValueId value = values.back();
    values.pop_back();
    if (value == kAbsent || --uses_[value] > 0) continue;
    // A later rule may read a constant again, and an If always runs, so their inputs stay held.
    const Node* producer = graph_.values[value].is_foldable ? nullptr : graph_.producer(value);
    if (producer != nullptr && producer->branches.empty() && std::ranges::all_of(producer->outputs, is_unused)) {
      values.insert(values.end(), producer->inputs.begin(), producer->inputs.end());
    }
  }
}

const Node* Rewriter::made_by(ValueId value, Function function) const {
  const Node* node = graph_.producer(value);
  return node != nullptr && is_function(*node, function) ? node : nullptr;
}

std::optional<float> Rewriter::scalar(ValueId value) {
  const auto values = per_channel(value, 1);
  return values ? std::optional(values->front()) : std::nullopt;
}

std::optional<std::vector<float>> Rewriter::per_channel(ValueId value, const Dim& channels) {
  const Value& candidate = graph_.values[value];
  if (!candidate.is_foldable || candidate.type.dtype != DType::float32 || !channels.is_constant()) return std::nullopt;
  const Dim size = product(candidate.type.shape);
  if (size != 1 && (size != channels || candidate.type.shape.back() != channels)) return std::nullopt;
  const Tensor& tensor = reference::fold_constant(graph_, value);
  std::vector<float> values = to_vector<float>(tensor);
  release_mapped_pages(tensor);
  if (size == 1) values.resize(channels.value(), values.front());
  return values;
}

ValueId Rewriter::add_vector(const std::vector<float>& values) {
  return graph_.add_constant(Tensor::from(values, {std::ssize(values)}));
}

bool is_function(const Node& node, Function function) {
  const auto* op = std::get_if<Elementwise>(&node.op);
  return op != nullptr && op->function == function;
}

Node replacing(const Node& node, Op op, std::vector<ValueId> inputs) {
  return {node.name, std::move(op), std::move(inputs), node.outputs};
}

}  // namespace nybble
