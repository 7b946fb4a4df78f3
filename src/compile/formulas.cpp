#include "compile/formulas.h"

#include <algorithm>
#include <map>
#include <ranges>

namespace nybble {
namespace {

std::optional<Formula::Part> as_part(const Op& op, Shape operands) {
  if (const auto* map = std::get_if<Elementwise>(&op)) return Formula::Part{*map, std::move(operands)};
  if (const auto* cast = std::get_if<Cast>(&op)) return Formula::Part{*cast, std::move(operands)};
  return std::nullopt;
}

class FormulaFuser {
 public:
  FormulaFuser(Graph& graph, const Backend& backend)
      : graph_(graph), backend_(backend), uses_(graph.values.size()), is_taken_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) ++uses_[input];
      }
    }
    for (const Port& output : graph.outputs) ++uses_[output.value];
  }

  void run() {
    for (auto last = static_cast<int32_t>(graph_.nodes.size()) - 1; last >= 0; --last) {
      if (is_taken_[last] || !may_be_part(graph_.nodes[last])) continue;
      Node fused = formula_of(members_ending_at(last));
      if (std::get<Formula>(fused.op).parts.size() > 1) graph_.nodes[last] = std::move(fused);
    }
    graph_.remove_dead_nodes();
  }

 private:
  // How often a formula reads each value from outside itself, by the value's producer.
  using Reads = std::map<std::pair<int32_t, ValueId>, int>;

  bool may_be_part(const Node& node) const {
    if (!as_part(node.op, {})) return false;
    Step step = {.op = node.op, .writes = {{kAbsent, graph_.type(node.outputs[0])}}};
    for (const ValueId input : node.inputs) step.reads.push_back({0, graph_.type(input)});
    return backend_.choose(step).has_value();
  }

  void add_reads(const Node& node, Reads& reads) const {
    for (const ValueId input : node.inputs) ++reads[{graph_.values[input].producer, input}];
  }

  bool is_array(ValueId value) const { return product(graph_.shape(value)) != 1 || slice_behind(value) != nullptr; }

  const Node* slice_behind(ValueId value) const {
    const Node* node = graph_.producer(value);
    const auto* slice = node != nullptr ? std::get_if<Slice>(&node->op) : nullptr;
    return slice != nullptr && goes_forwards(*slice) ? node : nullptr;
  }

  // From the last. Later producers are tried first, so that all of a value's readers have been tried before it is.
  std::vector<int32_t> members_ending_at(int32_t last) {
    const Dims& shape = graph_.shape(graph_.nodes[last].outputs[0]);
    std::vector<int32_t> members = {last};
    Reads reads;
    add_reads(graph_.nodes[last], reads);
    for (Reads::key_type tried = {last, 0}; reads.begin()->first < tried;) {
      const auto [key, count] = *std::prev(reads.lower_bound(tried));
      const auto [producer, value] = tried = key;
      if (producer < 0) break;
      const Node& node = graph_.nodes[producer];
      if (count != uses_[value] || graph_.shape(value) != shape || !may_be_part(node)) continue;
      Reads wider = reads;
      wider.erase(key);
      add_reads(node, wider);
      const auto arrays = std::ranges::count_if(wider, [&](const auto& read) { return is_array(read.first.second); });
      if (arrays > int64_t{Formula::kMostArrays} || members.size() + 1 + arrays > Formula::kMostParts) continue;
      reads = std::move(wider);
      members.push_back(producer);
      is_taken_[producer] = true;
    }
    return members;
  }

  Node formula_of(const std::vector<int32_t>& members) const {
    const Node& last = graph_.nodes[members.front()];
    std::vector<ValueId> inputs;
    std::vector<const Node*> parts;
    const auto is_computed = [&](ValueId value) { return std::ranges::count(parts, graph_.producer(value)) != 0; };
    for (const int32_t member : members | std::views::reverse) {
      for (const ValueId operand : graph_.nodes[member].inputs) {
        if (is_computed(operand)) continue;
        const Node* slice = slice_behind(operand);
        if (slice != nullptr) parts.push_back(slice);
        const ValueId input = slice != nullptr ? slice->inputs[0] : operand;
        if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
      }
      parts.push_back(&graph_.nodes[member]);
    }

    const auto as_input = [&](ValueId value) { return std::ranges::find(inputs, value) - inputs.begin(); };
    Formula formula;
    for (const Node* node : parts) {
      if (const auto* slice = std::get_if<Slice>(&node->op)) {
        formula.parts.push_back({*slice, {as_input(node->inputs[0])}});
        continue;
      }
      Shape operands;
      for (const ValueId value : node->inputs) {
        const auto part = std::ranges::find(parts, graph_.producer(value));
        operands.push_back(part != parts.end() ? std::ssize(inputs) + (part - parts.begin()) : as_input(value));
      }
      formula.parts.push_back(as_part(node->op, std::move(operands)).value());
    }
    return {last.name, std::move(formula), std::move(inputs), last.outputs};
  }

  Graph& graph_;
  const Backend& backend_;
  std::vector<int> uses_;
  std::vector<bool> is_taken_;
};

}  // namespace

void fuse_formulas(Graph& graph, const Backend& backend) {
  for (Node& node : graph.nodes) {
    for (Graph& branch : node.branches) fuse_formulas(branch, backend);
  }
  FormulaFuser(graph, backend).run();
}

}  // namespace nybble
