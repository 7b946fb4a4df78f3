#include "compile/weight_origin.h"

#include <span>

#include "base/elements.h"
#include "quant/layer_weights.h"
#include "reference/fold.h"

namespace nybble {
namespace {

Shape fixed(const Dims& dims) { return constant_values(dims).value(); }

// Whether each element of the node's result is one of its first input's, or zero.
bool passes_elements_on(const Graph& graph, const Node& node) {
  if (const auto* cast = std::get_if<Cast>(&node.op))
    return cast->to == DType::float32 && is_float(graph.type(node.inputs[0]).dtype);
  if (const auto* pad = std::get_if<Pad>(&node.op)) return pad->mode == Pad::Mode::constant && node.input(1) == kAbsent;
  return std::holds_alternative<Reshape>(node.op) || std::holds_alternative<Transpose>(node.op) ||
         std::holds_alternative<Slice>(node.op);
}

void add_rearrangement(Arrangement& arrangement, const Graph& graph, const Node& node) {
  const Shape shape = fixed(graph.shape(node.inputs[0]));
  if (const auto* transpose = std::get_if<Transpose>(&node.op)) {
    arrangement.transpose(shape, transpose->order);
  } else if (const auto* slice = std::get_if<Slice>(&node.op)) {
    arrangement.window(shape, fixed(slice->starts), fixed(slice->steps), fixed(slice->sizes));
  } else if (const auto* pad = std::get_if<Pad>(&node.op)) {
    Shape starts = fixed(pad->before);
    for (int64_t& start : starts) start = -start;
    arrangement.window(shape, starts, Shape(shape.size(), 1), fixed(graph.shape(node.outputs[0])));
  }
}

// From the last of `chain` to its first. Each value of it is made from the next.
Arrangement arrangement_along(const Graph& graph, std::span<const ValueId> chain, bool transposed) {
  Arrangement arrangement;
  for (size_t index = chain.size() - 1; index-- > 0;)
    add_rearrangement(arrangement, graph, *graph.producer(chain[index]));
  if (transposed) arrangement.transpose(fixed(graph.shape(chain.front())), {1, 0});
  return arrangement;
}

// Gives a computed tensor a copy of the nodes behind it, since the graph is about to drop them.
void keep_computation(const Graph& graph, ValueId value) {
  SourceTensor& tensor = *graph.values[value].source;
  if (!tensor.is_computed || tensor.compute) return;
  Graph nodes;
  const ValueId result = nodes.copy_foldable(graph, value);
  nodes.values[result].source.reset();
  for (const Value& input : nodes.values) {
    if (input.source) tensor.inputs.push_back(input.source);
  }
  tensor.compute = [nodes = std::move(nodes), result] {
    Graph scratch = nodes;
    return Tensor(reference::fold_constant(scratch, result));
  };
}

}  // namespace

std::optional<Weights> weights_from_source(const Graph& graph, ValueId value, bool transposed, const WeightShape& shape,
                                           DType float_type) {
  std::vector<ValueId> chain = {value};
  for (const Node* node = graph.producer(value); node != nullptr && passes_elements_on(graph, *node);
       node = graph.producer(chain.back())) {
    chain.push_back(node->inputs[0]);
  }

  // The earliest tensor that has this matrix saved, else the earliest that has a name.
  size_t chosen = 0;
  for (size_t length = chain.size(); length > 0; --length) {
    const std::shared_ptr<SourceTensor>& tensor = graph.values[chain[length - 1]].source;
    if (!tensor) continue;
    const bool is_saved_here =
        !tensor->parts.empty() &&
        find_part(*tensor, arrangement_along(graph, std::span(chain).first(length), transposed), shape) != nullptr;
    if (chosen == 0 || is_saved_here) chosen = length;
    if (is_saved_here) break;
  }
  if (chosen == 0) return std::nullopt;
  chain.resize(chosen);
  keep_computation(graph, chain.back());
  return layer_weights(graph.values[chain.back()].source, arrangement_along(graph, chain, transposed), shape,
                       float_type);
}

}  // namespace nybble
