#include "compile/rules.h"

namespace nybble::rules {
namespace {

// The u for which `value` is the mean of u over its last axis.
ValueId averaged(Rewriter& rewriter, ValueId value) {
  const Node* node = rewriter.made_by<Reduce>(value);
  if (node == nullptr) return kAbsent;
  const auto& op = std::get<Reduce>(node->op);
  return op.kind == Reduce::Kind::mean && op.first_axis == rewriter.graph().type(value).rank() - 1 ? node->inputs[0]
                                                                                                   : kAbsent;
}

// The epsilon for which `value` is sqrt(mean(x * x) + epsilon).
std::optional<float> root_mean_square(Rewriter& rewriter, ValueId value, ValueId x) {
  const Node* root = rewriter.made_by(value, Function::sqrt);
  const Node* sum = root != nullptr ? rewriter.made_by(root->inputs[0], Function::add) : nullptr;
  for (size_t side = 0; sum != nullptr && side < 2; ++side) {
    const ValueId squares = averaged(rewriter, sum->inputs[side]);
    const Node* square = squares != kAbsent ? rewriter.made_by(squares, Function::multiply) : nullptr;
    if (square != nullptr && square->inputs == std::vector{x, x}) return rewriter.scalar(sum->inputs[1 - side]);
  }
  return std::nullopt;
}

bool gives_only_y(const Node& norm) {
  return norm.outputs[Norm::kMean] == kAbsent && norm.outputs[Norm::kInverseDeviation] == kAbsent;
}

std::optional<Node> as_rms_norm(Rewriter& rewriter, const Node& node, ValueId x, ValueId divisor) {
  const std::optional<float> epsilon = root_mean_square(rewriter, divisor, x);
  if (!epsilon || rewriter.graph().type(x) != rewriter.graph().type(node.outputs[0])) return std::nullopt;
  return Node{node.name, Norm{.rms = true, .epsilon = *epsilon}, {x}, {node.outputs[0], kAbsent, kAbsent}};
}

}  // namespace

std::optional<Node> rms_norm(Rewriter& rewriter, const Node& node) {
  if (is_function(node, Function::divide)) return as_rms_norm(rewriter, node, node.inputs[0], node.inputs[1]);
  for (size_t side = 0; is_function(node, Function::multiply) && side < 2; ++side) {
    const Node* reciprocal = rewriter.made_by(node.inputs[1 - side], Function::divide);
    if (reciprocal == nullptr || rewriter.scalar(reciprocal->inputs[0]) != 1.0f) continue;
    if (auto norm = as_rms_norm(rewriter, node, node.inputs[side], reciprocal->inputs[1])) return norm;
  }
  return std::nullopt;
}

std::optional<Node> centred_rms_as_layer_norm(Rewriter& rewriter, const Node& node) {
  const auto* op = std::get_if<Norm>(&node.op);
  if (op == nullptr || !op->rms || !gives_only_y(node)) return std::nullopt;
  const Node* centred = rewriter.made_by(node.inputs[Norm::kX], Function::subtract);
  if (centred == nullptr || averaged(rewriter, centred->inputs[1]) != centred->inputs[0]) return std::nullopt;
  Node result = replacing(node, Norm{.rms = false, .epsilon = op->epsilon}, node.inputs);
  result.inputs[Norm::kX] = centred->inputs[0];
  return result;
}

std::optional<Node> affine_into_norm(Rewriter& rewriter, const Node& node) {
  const bool scales = is_function(node, Function::multiply);
  const Graph& graph = rewriter.graph();
  for (size_t side = 0; (scales || is_function(node, Function::add)) && side < 2; ++side) {
    const ValueId value = node.inputs[side];
    const Node* norm = rewriter.made_by<Norm>(value);
    if (norm == nullptr || !gives_only_y(*norm) || !rewriter.is_used_once(value) || graph.values[value].is_foldable)
      continue;
    const bool has_room = norm->input(Norm::kBias) == kAbsent && (!scales || norm->input(Norm::kScale) == kAbsent);
    if (!has_room || graph.type(value) != graph.type(node.outputs[0])) continue;
    const auto constant = rewriter.per_channel(node.inputs[1 - side], graph.shape(value).back());
    if (!constant) continue;
    Node fused = *norm;
    fused.outputs[Norm::kY] = node.outputs[0];
    fused.inputs.resize(Norm::kInputCount, kAbsent);
    fused.inputs[scales ? Norm::kScale : Norm::kBias] = rewriter.add_vector(*constant);
    return fused;
  }
  return std::nullopt;
}

}  // namespace nybble::rules
