#include "compile/grid_demands.h"

#include <cmath>
#include <ranges>

#include "base/elements.h"

namespace nybble {

ByteGrid snapping_grid(const Elementwise& op) {
  return op.function == Function::snap ? ByteGrid{op.alpha, op.beta} : ByteGrid();
}

ByteGrid fixed_input_grid(const Graph& graph, const Node& node) {
  if (!std::holds_alternative<Conv>(node.op) || node.input(Conv::kUnit) == kAbsent) return {};
  const std::optional<Tensor>& unit = graph.values[node.inputs[Conv::kUnit]].constant;
  const std::optional<Tensor>& zero = graph.values[node.inputs[Conv::kZero]].constant;
  if (!unit || !zero) return {};
  const ByteGrid grid = {to_vector<float>(*unit)[0], to_vector<float>(*zero)[0]};
  return grid.unit > 0 && std::isnormal(grid.unit) ? grid : ByteGrid();
}

GridDemands::GridDemands(const Graph& graph) : uses_(graph.values.size()), grids_(graph.values.size()) {
  for (const Port& output : graph.outputs) add_use(output.value, {});
  for (const Node& node : graph.nodes | std::views::reverse) {
    ByteGrid first = fixed_input_grid(graph, node);
    if (const auto* op = std::get_if<Elementwise>(&node.op)) first = snapping_grid(*op);
    if (picks_elements(node.op)) first = grids_[node.outputs[0]];
    for (size_t i = 0; i < node.inputs.size(); ++i)
      add_use(node.inputs[i], i == 0 || std::holds_alternative<Concat>(node.op) ? first : ByteGrid());
  }
}

void GridDemands::add_use(ValueId value, ByteGrid grid) {
  if (value == kAbsent) return;
  grids_[value] = uses_[value]++ == 0 || grids_[value] == grid ? grid : ByteGrid();
}

}  // namespace nybble
