#pragma once

#include <vector>

#include "ir/graph.h"

namespace nybble {

// No grid, unless the function is `snap`.
ByteGrid snapping_grid(const Elementwise& op);

// No grid, unless the node is a Conv whose unit and zero are constants.
ByteGrid fixed_input_grid(const Graph& graph, const Node& node);

// How each value of a graph is read.
class GridDemands {
 public:
  explicit GridDemands(const Graph& graph);

  // Being an output of the graph counts.
  int uses(ValueId value) const { return uses_[value]; }
  // The grid that every use snaps it to, if there is one. Snapping it beforehand, or not doing so, then changes
  // nothing.
  ByteGrid grid(ValueId value) const { return grids_[value]; }

 private:
  void add_use(ValueId value, ByteGrid grid);

  std::vector<int> uses_;
  std::vector<ByteGrid> grids_;
};

}  // namespace nybble
