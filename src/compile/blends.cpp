#include "compile/blends.h"

#include <utility>

namespace nybble {
namespace {

void write_out_blend(Graph& graph, const Node& blend) {
  const int64_t axis = std::get<Blend>(blend.op).axis;
  const Type result = graph.type(blend.outputs[0]);
  const auto emit = [&](Op op, std::vector<ValueId> inputs, const Dims& shape) {
    const bool is_foldable = inputs.size() == 1 && graph.values[inputs[0]].is_foldable && constant_values(shape);
    const ValueId output = graph.add_value({.type = Type{result.dtype, shape}, .is_foldable = is_foldable});
    graph.append({blend.name, std::move(op), std::move(inputs), {output}});
    return output;
  };
  Dims taps = graph.shape(blend.inputs[Blend::kIndices]);
  Dims shape = result.shape;
  shape.insert(shape.begin() + axis, taps[0]);
  taps.resize(shape.size() - axis, 1);
  const ValueId samples = emit(Gather{axis}, {blend.inputs[Blend::kTable], blend.inputs[Blend::kIndices]}, shape);
  const ValueId weights = emit(Reshape{taps}, {blend.inputs[Blend::kWeights]}, taps);
  const ValueId products = emit(Elementwise{Function::multiply}, {samples, weights}, shape);
  shape[axis] = 1;
  const ValueId sums = emit(Reduce{Reduce::Kind::sum, axis}, {products}, shape);
  graph.append({blend.name, Reshape{result.shape}, {sums}, blend.outputs});
}

void read_bytes_in_place(const Graph& graph, Node& blend) {
  const Node* cast = graph.producer(blend.inputs[Blend::kTable]);
  if (cast != nullptr && std::holds_alternative<Cast>(cast->op) && graph.type(cast->inputs[0]).dtype == DType::uint8)
    blend.inputs[Blend::kTable] = cast->inputs[0];
}

}  // namespace

void settle_blends(Graph& graph, bool has_kernel) {
  for (Node& node : std::exchange(graph.nodes, {})) {
    const bool is_blend = std::holds_alternative<Blend>(node.op) && !graph.values[node.outputs[0]].is_foldable;
    if (is_blend && has_kernel) read_bytes_in_place(graph, node);
    is_blend && !has_kernel ? write_out_blend(graph, node) : graph.append(std::move(node));
  }
  graph.remove_dead_nodes();
}

}  // namespace nybble
