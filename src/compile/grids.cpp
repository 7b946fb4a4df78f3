#include "compile/grids.h"

#include <algorithm>

#include "compile/rewriter.h"

namespace nybble {
namespace {

// What `x` was before it was rounded to the grid of `unit`.
ValueId before_snapping(const Graph& graph, ValueId x, ValueId unit) {
  if (const Node* node = graph.producer(x); node != nullptr && is_function(*node, Function::snap))
    return node->inputs[0];
  // A grid that is found at run time is written out, and this is from its last step back.
  using enum Function;
  ValueId earlier = x;
  for (const Function function : {multiply, min, max, round, divide}) {
    const Node* node = graph.producer(earlier);
    if (node == nullptr || !is_function(*node, function)) return x;
    if ((function == multiply || function == divide) && node->inputs[1] != unit) return x;
    earlier = node->inputs[0];
  }
  return graph.type(earlier) == graph.type(x) ? earlier : x;
}

// Whether it is decoded from integers of 16 bits, which a model asks for where 8 would be too few.
bool is_on_fine_grid(const Graph& graph, ValueId x) {
  constexpr int kMostStepsBack = 8;
  const Node* node = graph.producer(x);
  for (int step = 0; node != nullptr && step < kMostStepsBack; ++step, node = graph.producer(node->inputs[0])) {
    if (std::holds_alternative<Cast>(node->op)) {
      const DType codes = graph.type(node->inputs[0]).dtype;
      return !is_float(codes) && size_of(codes) == sizeof(int16_t);
    }
    if (!picks_elements(node->op) && !is_function(*node, Function::multiply) && !is_function(*node, Function::subtract))
      break;
  }
  return false;
}

// The snap that would leave a node's result as it is, given those of the earlier values.
std::optional<Elementwise> grid_of_result(const Node& node, const std::vector<std::optional<Elementwise>>& grids) {
  const auto* conv = std::get_if<Conv>(&node.op);
  const auto* last =
      conv != nullptr && node.input(Conv::kGate) == kAbsent ? &conv->activation : std::get_if<Elementwise>(&node.op);
  if (last != nullptr && last->function == Function::snap) return *last;
  if (!picks_elements(node.op)) return std::nullopt;
  const auto& first = grids[node.inputs[0]];
  const auto differs = [&](ValueId input) { return grids[input] != first; };
  return std::holds_alternative<Concat>(node.op) && std::ranges::any_of(node.inputs, differs) ? std::nullopt : first;
}

// Tells each layer of the fixed grid that its input lies on, and drops the snaps that change nothing.
void follow_grids(Graph& graph) {
  std::vector<std::optional<Elementwise>> grids(graph.values.size());
  const auto scalar = [&](float value) { return graph.add_constant(Tensor::from(std::vector{value}, {})); };
  for (Node& node : graph.nodes) {
    if (node.inputs.empty() || node.outputs.empty()) continue;
    const std::optional<Elementwise> given = grids[node.inputs[0]];
    grids[node.outputs[0]] = grid_of_result(node, grids);
    if (!given) continue;
    if (is_function(node, Function::snap) && std::get<Elementwise>(node.op) == *given)
      node.op = Reshape{graph.shape(node.outputs[0])};
    if (!std::holds_alternative<Conv>(node.op) || node.input(Conv::kUnit) != kAbsent) continue;
    node.inputs.resize(Conv::kInputCount, kAbsent);
    node.inputs[Conv::kUnit] = scalar(given->alpha);
    node.inputs[Conv::kZero] = scalar(given->beta);
  }
}

}  // namespace

void settle_grids(Graph& graph, bool has_kernels) {
  follow_grids(graph);
  for (Node& node : graph.nodes) {
    auto* const conv = std::get_if<Conv>(&node.op);
    if (conv != nullptr && is_on_fine_grid(graph, node.inputs[Conv::kX])) conv->needs_float_input = true;
    if (conv == nullptr || node.input(Conv::kUnit) == kAbsent) continue;
    const Weights* weights = graph.weights_of(node);
    if (has_kernels && weights != nullptr && weights->format.is_coded() &&
        weights->format.shape.channels >= kSmallestGroup) {
      node.inputs[Conv::kX] = before_snapping(graph, node.inputs[Conv::kX], node.inputs[Conv::kUnit]);
    } else {
      node.inputs.resize(Conv::kUnit);
      if (has_kernels) conv->needs_float_input = true;  // Rounding it again would add an error.
    }
  }
  graph.remove_dead_nodes();
}

}  // namespace nybble
