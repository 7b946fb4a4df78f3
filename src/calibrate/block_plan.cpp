#include "calibrate/block_plan.h"

#include <algorithm>

#include "compile/corrections.h"

namespace nybble::calibration {
namespace {

bool have_same_inputs(const Node& a, const Node& b) {
  if (a.op.index() != b.op.index() || a.inputs[Conv::kX] != b.inputs[Conv::kX]) return false;
  if (std::holds_alternative<Experts>(a.op)) return a.inputs[Experts::kChoices] == b.inputs[Experts::kChoices];
  const Window& first = std::get<Conv>(a.op).window;
  const Window& second = std::get<Conv>(b.op).window;
  return group_count(a.op) == group_count(b.op) && first.kernel == second.kernel && first.strides == second.strides &&
         first.dilations == second.dilations && first.before == second.before && first.after == second.after;
}

class BlockPlanner {
 public:
  BlockPlanner(const Graph& graph, const GraphRecipe& recipe)
      : graph_(graph), recipe_(recipe), last_reader_(runtime::find_last_readers(graph)) {}

  BlockPlan run() {
    size_t begin = 0;
    for (const size_t end : find_ends()) {
      plan_.blocks.push_back({.begin = begin, .end = end, .outputs = alive_at(end)});
      for (size_t index = begin; index < end; ++index) add_node(index);
      begin = end;
    }
    for (Block& block : plan_.blocks) {
      for (Stage& stage : block.stages) decide_corrections(stage);
    }
    return std::move(plan_);
  }

 private:
  std::vector<ValueId> alive_at(size_t position) const {
    std::vector<ValueId> alive;
    for (ValueId value = 0; value < std::ssize(graph_.values); ++value) {
      const auto at = static_cast<int64_t>(position);
      if (graph_.values[value].producer < at && last_reader_[value] >= at) alive.push_back(value);
    }
    return alive;
  }

  // A block ends after a layer, unless less is alive after one of the next few.
  std::vector<size_t> find_ends() const {
    constexpr size_t kLookAhead = 4;
    constexpr size_t kMostLayers = 12;
    std::vector<size_t> places;
    std::vector<double> bytes;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (graph_.weights_of(graph_.nodes[index]) == nullptr) continue;
      places.push_back(index + 1);
      double& alive = bytes.emplace_back();
      for (const ValueId value : alive_at(index + 1))
        alive += static_cast<double>(graph_.type(value).bytes().typical());
    }
    std::vector<size_t> ends;
    for (size_t layer = 0, since = 1; layer + 1 < places.size(); ++layer, ++since) {
      const auto ahead = std::span(bytes).subspan(layer, std::min(kLookAhead, bytes.size() - layer));
      if (bytes[layer] > std::ranges::min(ahead) && since < kMostLayers) continue;
      ends.push_back(places[layer]);
      since = 0;
    }
    ends.push_back(graph_.nodes.size());
    return ends;
  }

  bool add_subject(const Graph& graph, const Node& node) {
    for (const Graph& branch : node.branches) {
      for (const Node& inner : branch.nodes) add_subject(branch, inner);
    }
    const Weights* weights = graph.weights_of(node);
    if (weights == nullptr) return false;
    const auto may_quantize = [&](const Weights& matrix) { return matrix.origin && recipe_.may_quantize(matrix); };
    if (!std::ranges::all_of(weights->matrices(), may_quantize)) return false;
    const auto [entry, is_new] = plan_.subject_index.try_emplace(matrix_key(*weights), plan_.subjects.size());
    if (is_new) plan_.subjects.push_back({entry->first, weights, node.name});
    for (const Weights& expert : weights->stack) plan_.subject_index.emplace(matrix_key(expert), entry->second);
    Subject& subject = plan_.subjects[entry->second];
    ++subject.uses;
    subject.is_looked_up = subject.is_looked_up || std::holds_alternative<Lookup>(node.op);
    const size_t block = plan_.blocks.size() - 1;
    if (subject.blocks.empty() || subject.blocks.back() != block) subject.blocks.push_back(block);
    return true;
  }

  void add_node(size_t index) {
    const Node& node = graph_.nodes[index];
    if (!add_subject(graph_, node) || std::holds_alternative<Lookup>(node.op)) return;
    std::vector<Stage>& stages = plan_.blocks.back().stages;
    const auto same = std::ranges::find_if(
        stages, [&](const Stage& stage) { return have_same_inputs(graph_.nodes[stage.nodes.front()], node); });
    (same != stages.end() ? *same : stages.emplace_back()).nodes.push_back(index);
  }

  void decide_corrections(Stage& stage) const {
    const Node& first = graph_.nodes[stage.nodes.front()];
    if (std::holds_alternative<Experts>(first.op)) return;
    stage.can_shift = true;
    stage.can_scale_inputs =
        group_count(first.op) == 1 && can_fold_input_scales(graph_, first.inputs[Conv::kX], std::ssize(stage.nodes));
    for (const size_t index : stage.nodes) {
      const Node& node = graph_.nodes[index];
      const ValueId bias = node.input(Conv::kBias);
      // A linear layer gets no new bias: its bytes do more good as bits.
      const bool takes_bias =
          bias != kAbsent ? graph_.values[bias].constant.has_value() : std::get<Conv>(node.op).window.rank() > 0;
      const bool is_shared = plan_.subjects[plan_.subject_of(graph_, index)].is_shared();
      stage.can_shift = stage.can_shift && takes_bias && !is_shared;
      stage.can_scale_inputs = stage.can_scale_inputs && !is_shared && node.input(Conv::kUnit) == kAbsent;
    }
  }

  const Graph& graph_;
  const GraphRecipe& recipe_;
  std::vector<int64_t> last_reader_;
  BlockPlan plan_;
};

}  // namespace

BlockPlan plan_blocks(const Graph& graph, const GraphRecipe& recipe) { return BlockPlanner(graph, recipe).run(); }

}  // namespace nybble::calibration
