#include "compile/corrections.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/elements.h"
#include "ir/plain_transform.h"
#include "quant/layer_weights.h"

namespace nybble {
namespace {

// Being an output of the graph counts.
std::vector<int64_t> count_reads(const Graph& graph) {
  std::vector<int64_t> reads(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kAbsent) ++reads[input];
    }
  }
  for (const Port& output : graph.outputs) ++reads[output.value];
  return reads;
}

bool is_constant_or_absent(const Graph& graph, ValueId value) {
  return value == kAbsent || graph.values[value].constant.has_value();
}

// f(s * x) = s * f(x) for every positive s.
bool keeps_scale(const Elementwise& activation) {
  return activation == kNoActivation || activation == kRelu || activation.function == Function::leaky_relu ||
         activation.function == Function::prelu;
}

// The index of the node whose constants can take a positive scale on each channel of `value`.
std::optional<int32_t> find_absorber(const Graph& graph, ValueId value, std::span<const int64_t> reads) {
  const Node* node = graph.producer(value);
  if (node == nullptr || node->outputs[0] != value) return std::nullopt;
  if (std::holds_alternative<Norm>(node->op)) {
    if (!is_constant_or_absent(graph, node->input(Norm::kScale)) ||
        !is_constant_or_absent(graph, node->input(Norm::kBias))) {
      return std::nullopt;
    }
    return graph.values[value].producer;
  }
  const auto* conv = std::get_if<Conv>(&node->op);
  if (conv == nullptr || graph.weights_of(*node) == nullptr) return std::nullopt;
  if (const ValueId gate = node->input(Conv::kGate); gate != kAbsent)
    return reads[gate] == 1 ? find_absorber(graph, gate, reads) : std::nullopt;
  if (!keeps_scale(conv->activation) || node->input(Conv::kResidual) != kAbsent ||
      !is_constant_or_absent(graph, node->input(Conv::kBias))) {
    return std::nullopt;
  }
  return graph.values[value].producer;
}

class Corrector {
 public:
  Corrector(Graph& graph, const CorrectionFinder& find) : graph_(graph), reads_(count_reads(graph)) {
    for (size_t index = 0; index < graph.nodes.size(); ++index) {
      const Node& node = graph.nodes[index];
      const Weights* weights = std::holds_alternative<Conv>(node.op) ? graph.weights_of(node) : nullptr;
      const Corrections* corrections = weights != nullptr ? find(*weights) : nullptr;
      if (corrections != nullptr && !corrections->empty()) corrected_[index] = corrections;
    }
  }

  // Shifts come first, since a later layer's scales multiply them too.
  void run() {
    if (corrected_.empty()) return;
    std::map<ValueId, std::vector<size_t>> scaled_readers;
    for (const auto& [index, corrections] : corrected_) {
      if (!corrections->shifts.empty()) shift(index, corrections->shifts);
      if (!corrections->input_scales.empty()) scaled_readers[graph_.nodes[index].inputs[Conv::kX]].push_back(index);
    }
    for (const auto& [value, readers] : scaled_readers) scale(value, readers);

    std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    for (size_t index = 0; index < nodes.size(); ++index) {
      for (Node& added : added_before_[index]) graph_.append(std::move(added));
      graph_.append(std::move(nodes[index]));
    }
  }

 private:
  ValueId add_vector(const std::vector<float>& values) {
    return graph_.add_constant(Tensor::from(values, {std::ssize(values)}));
  }

  // Makes an input of a node into op(that input, operand).
  void insert(size_t index, size_t place, const Op& op, ValueId operand) {
    Node& node = graph_.nodes[index];
    const ValueId result = graph_.add_value({.type = graph_.type(node.inputs[place])});
    added_before_[index].push_back({node.name, op, {node.inputs[place], operand}, {result}});
    node.inputs[place] = result;
  }

  // Joins `values` to a constant input, or makes them that input if it is absent.
  template <class Join>
  void join(Node& node, size_t place, std::vector<float> values, Join function) {
    if (node.inputs.size() <= place) node.inputs.resize(place + 1, kAbsent);
    if (node.inputs[place] != kAbsent) {
      const std::vector<float> old = to_vector<float>(graph_.values[node.inputs[place]].constant.value());
      std::ranges::transform(old, values, values.begin(), function);
    }
    node.inputs[place] = add_vector(values);
  }

  void shift(size_t index, std::vector<float> shifts) {
    Node& node = graph_.nodes[index];
    const Weights& weights = *graph_.weights_of(node);
    for (int64_t row = 0; row < std::ssize(shifts); ++row) shifts[row] *= weights.row_factor(row);
    if (!is_constant_or_absent(graph_, node.input(Conv::kBias)))
      return insert(index, Conv::kBias, Elementwise{Function::add}, add_vector(shifts));
    join(node, Conv::kBias, std::move(shifts), std::plus());
  }

  // One for each channel of the layer's input.
  std::vector<float> scales_of(size_t index) const {
    const std::vector<float>& of_group = corrected_.at(index)->input_scales;
    std::vector<float> scales;
    for (int64_t group = 0; group < group_count(graph_.nodes[index].op); ++group)
      scales.insert(scales.end(), of_group.begin(), of_group.end());
    return scales;
  }

  void scale(ValueId value, const std::vector<size_t>& readers) {
    const std::vector<float> scales = scales_of(readers.front());
    const bool can_fold = std::ssize(readers) == reads_[value] &&
                          std::ranges::all_of(scales, [](float scale) { return scale > 0; }) &&
                          std::ranges::all_of(readers, [&](size_t index) { return scales_of(index) == scales; });
    const std::optional<int32_t> absorber = can_fold ? find_absorber(graph_, value, reads_) : std::nullopt;
    if (absorber) return fold_into(graph_.nodes[*absorber], scales);
    for (const size_t index : readers) {
      const auto [op, operand] = plain_transform(ChannelScales{scales_of(index)}, graph_.type(value).rank() - 1);
      insert(index, Conv::kX, op, graph_.add_constant(operand));
    }
  }

  void fold_into(Node& node, const std::vector<float>& scales) {
    static_assert(static_cast<int>(Norm::kBias) == Conv::kBias);
    if (node.input(Conv::kBias) != kAbsent) join(node, Conv::kBias, scales, std::multiplies());
    if (std::holds_alternative<Norm>(node.op)) return join(node, Norm::kScale, scales, std::multiplies());
    Weights weights = *graph_.weights_of(node);
    weights.row_factors.resize(scales.size(), 1.0f);
    std::ranges::transform(weights.row_factors, scales, weights.row_factors.begin(), std::multiplies());
    node.inputs[Conv::kWeights] = graph_.add_weights(std::move(weights), graph_.shape(node.inputs[Conv::kWeights]));
  }

  Graph& graph_;
  std::vector<int64_t> reads_;
  std::map<size_t, const Corrections*> corrected_;
  std::map<size_t, std::vector<Node>> added_before_;
};

}  // namespace

const Corrections* saved_corrections(const Weights& weights) {
  return weights.origin && weights.origin->part != nullptr ? &weights.origin->part->corrections : nullptr;
}

void apply_corrections(Graph& graph, const CorrectionFinder& find) { Corrector(graph, find).run(); }

bool can_fold_input_scales(const Graph& graph, ValueId value, int64_t layer_count) {
  const std::vector<int64_t> reads = count_reads(graph);
  return reads[value] == layer_count && find_absorber(graph, value, reads).has_value();
}

Corrections combined(const Corrections& earlier, Corrections later) {
  later.input_scales.resize(std::max(later.input_scales.size(), earlier.input_scales.size()), 1.0f);
  later.shifts.resize(std::max(later.shifts.size(), earlier.shifts.size()));
  for (size_t i = 0; i < earlier.input_scales.size(); ++i) later.input_scales[i] *= earlier.input_scales[i];
  for (size_t i = 0; i < earlier.shifts.size(); ++i) later.shifts[i] += earlier.shifts[i];
  return later;
}

}  // namespace nybble
