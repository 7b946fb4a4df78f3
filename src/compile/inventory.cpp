#include "compile/inventory.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "compile/recipe.h"
#include "compile/weight_store.h"

namespace nybble {
namespace {

class Stocktaker {
 public:
  Stocktaker(const Graph& graph, const Options& options) : recipe_(graph, options) {
    inventory_.notices = recipe_.notices();
  }

  Inventory& inventory() { return inventory_; }

  void visit(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) note_constant(graph.values[input]);
      }
      if (const Weights* weights = graph.weights_of(node)) {
        for (const Weights& matrix : weights->matrices()) note_layer(matrix);
      }
      for (const Graph& branch : node.branches) visit(branch);
    }
    for (const Port& output : graph.outputs) note_constant(graph.values[output.value]);
    for (const NamedGraph& companion : graph.companions) visit(companion.graph);
  }

 private:
  struct Uses {
    size_t matrix;
    std::vector<const Weights*> distinct;
  };

  void note_constant(const Value& value) {
    if (value.constant && constants_.emplace(value.constant->data(), value.constant->byte_size()).second)
      inventory_.constant_bytes += static_cast<int64_t>(value.constant->byte_size());
  }

  void note_layer(const Weights& weights) {
    const MatrixKey key = matrix_key(weights);
    const auto [entry, is_new] = uses_.try_emplace(key, Uses{inventory_.matrices.size()});
    if (is_new) {
      inventory_.matrices.push_back({weights, recipe_.quantization_of(weights)});
      inventory_.matrices.back().weights.row_factors.clear();
    }
    Uses& uses = entry->second;
    if (std::ranges::any_of(uses.distinct, [&](const Weights* other) { return are_same_weights(*other, weights); }))
      return;
    uses.distinct.push_back(&weights);
    Inventory::Matrix& matrix = inventory_.matrices[uses.matrix];
    ++(weights.row_factors.empty() ? matrix.uses_without : matrix.uses_with_factors);
  }

  GraphRecipe recipe_;
  std::set<std::pair<const std::byte*, size_t>> constants_;
  std::map<MatrixKey, Uses> uses_;
  Inventory inventory_;
};

}  // namespace

Inventory take_inventory(const Graph& graph, const Options& options) {
  Stocktaker stocktaker(graph, options);
  stocktaker.visit(graph);
  return std::move(stocktaker.inventory());
}

}  // namespace nybble
