#include "compile/attention_fusion.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/elements.h"
#include "compile/rewriter.h"
#include "ir/infer.h"
#include "reference/fold.h"

namespace nybble {
namespace {

// The operands are [batch, heads?, ...]: queries [length, size], keys [size, count] and values [count, size].
struct AttentionParts {
  ValueId queries = kAbsent;
  ValueId keys = kAbsent;
  ValueId values = kAbsent;
  ValueId bias = kAbsent;
  float scale = 1;
};

class AttentionMatcher {
 public:
  explicit AttentionMatcher(Graph& graph) : graph_(graph), uses_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) ++uses_[input];
      }
    }
    for (const Port& output : graph.outputs) ++uses_[output.value];
  }

  std::optional<AttentionParts> match(const Node& last) {
    if (!std::holds_alternative<MatMul>(last.op) || graph_.values[last.outputs[0]].is_foldable) return std::nullopt;
    const Node* softmax = softmax_behind(last.inputs[0]);
    if (softmax == nullptr || std::get<Softmax>(softmax->op).log) return std::nullopt;
    const Node* sum = sole_producer(softmax->inputs[0]);
    if (sum == nullptr || !is_function(*sum, Function::add))
      return match_scores(softmax->inputs[0], {.values = last.inputs[1]});
    for (const size_t side : {0, 1}) {
      if (auto parts = match_scores(sum->inputs[side], {.values = last.inputs[1], .bias = sum->inputs[1 - side]}))
        return parts;
    }
    return std::nullopt;
  }

 private:
  // The node behind a value that nothing else uses.
  const Node* sole_producer(ValueId value) const { return uses_[value] == 1 ? graph_.producer(value) : nullptr; }

  std::optional<float> scalar_of(ValueId value) {
    if (!graph_.values[value].is_foldable || product(graph_.shape(value)) != 1) return std::nullopt;
    return to_vector<float>(reference::fold_constant(graph_, value))[0];
  }

  // PyTorch turns the NaN of a row that sees no key into zeros, which is what an Attention gives.
  const Node* softmax_behind(ValueId shares) {
    const Node* node = sole_producer(shares);
    if (node != nullptr && is_function(*node, Function::select)) node = softmax_without_nan(*node);
    return node != nullptr && std::holds_alternative<Softmax>(node->op) ? node : nullptr;
  }

  const Node* softmax_without_nan(const Node& choice) {
    const ValueId shares = choice.inputs[2];
    const Node* negation = graph_.producer(choice.inputs[0]);
    if (negation == nullptr || !is_function(*negation, Function::equal) || scalar_of(negation->inputs[1]) != 0.0f)
      return nullptr;
    const Node* is_number = graph_.producer(negation->inputs[0]);
    const bool matches = is_number != nullptr && is_function(*is_number, Function::equal) &&
                         is_number->inputs == std::vector{shares, shares} && uses_[shares] == 3 &&
                         scalar_of(choice.inputs[1]) == 0.0f && graph_.type(choice.outputs[0]) == graph_.type(shares);
    return matches ? graph_.producer(shares) : nullptr;
  }

  // Moves constant factors of `value` into `scale`.
  ValueId unscaled(ValueId value, float& scale) {
    for (const Node* node = sole_producer(value); node != nullptr; node = sole_producer(value)) {
      const bool divides = is_function(*node, Function::divide);
      if (!divides && !is_function(*node, Function::multiply)) break;
      const size_t side = !divides && scalar_of(node->inputs[0]) ? 0 : 1;
      const std::optional<float> factor = scalar_of(node->inputs[side]);
      if (!factor || graph_.type(node->inputs[1 - side]) != graph_.type(value)) break;
      scale = divides ? scale / *factor : scale * *factor;
      value = node->inputs[1 - side];
    }
    return value;
  }

  std::optional<AttentionParts> match_scores(ValueId scores, AttentionParts parts) {
    const Node* product = sole_producer(unscaled(scores, parts.scale));
    if (product == nullptr || !std::holds_alternative<MatMul>(product->op)) return std::nullopt;
    parts.queries = unscaled(product->inputs[0], parts.scale);
    parts.keys = unscaled(product->inputs[1], parts.scale);
    return std::isnormal(parts.scale) && have_suitable_shapes(parts, graph_.shape(scores)) ? std::optional(parts)
                                                                                           : std::nullopt;
  }

  bool have_suitable_shapes(const AttentionParts& parts, const Dims& scores) const {
    const Type& queries = graph_.type(parts.queries);
    const int64_t rank = queries.rank();
    if (queries.dtype != DType::float32 || (rank != 3 && rank != 4) || std::ssize(scores) != rank) return false;
    const auto is_fixed = [](const Dim& size) { return size.is_constant() && size.value() > 0; };
    if (!is_fixed(queries.shape.back()) || (rank == 4 && !is_fixed(queries.shape[1]))) return false;
    Dims expected = queries.shape;
    expected[rank - 2] = scores.back();
    if (graph_.shape(parts.values) != expected) return false;
    std::swap(expected[rank - 2], expected[rank - 1]);
    return graph_.shape(parts.keys) == expected &&
           (parts.bias == kAbsent || is_mask_for(graph_.shape(parts.bias), scores));
  }

  // Whether the bias cannot make the scores larger. A length that is not fixed is taken to agree with the mask's.
  static bool is_mask_for(const Dims& bias, const Dims& scores) {
    const auto fits = [](const Dim& size, const Dim& of_scores) { return size == 1 || of_scores != 1; };
    return bias.size() <= scores.size() && std::equal(bias.rbegin(), bias.rend(), scores.rbegin(), fits);
  }

  Graph& graph_;
  std::vector<int> uses_;
};

class AttentionWriter {
 public:
  AttentionWriter(Graph& graph, const Node& last) : graph_(graph), last_(last) {}

  void write(const AttentionParts& parts) {
    is_batch_of_heads_ = suits_batch_of_heads(parts);
    const Dims shape = with_heads(graph_.shape(parts.queries));
    std::vector<ValueId> inputs(Attention::kInputCount, kAbsent);
    inputs[Attention::kQueries] = side_by_side(parts.queries, {0, 2, 1, 3});
    inputs[Attention::kKeys] = side_by_side(parts.keys, {0, 3, 1, 2});
    inputs[Attention::kValues] = side_by_side(parts.values, {0, 2, 1, 3});
    if (parts.bias != kAbsent)
      inputs[Attention::kBias] = bias_for(for_each_head(parts), shape, graph_.shape(parts.keys).back());
    const Attention attention = {{.size = shape[3].value(), .scale = parts.scale}};
    const ValueId rows = emit(attention, inputs, graph_.shape(inputs[Attention::kQueries]));
    const ValueId heads =
        emit(Transpose{{0, 2, 1, 3}}, {reshape(rows, {shape[0], shape[2], shape[1], shape[3]})}, shape);
    graph_.append({last_.name, Reshape{graph_.shape(last_.outputs[0])}, {heads}, last_.outputs});
  }

 private:
  // Values that no transpose has split into heads, as those of a past, would be copied to lie side by side.
  bool suits_batch_of_heads(const AttentionParts& parts) const {
    const Dims& queries = graph_.shape(parts.queries);
    const Node* values = graph_.producer(parts.values);
    if (queries.size() != 4 || (values != nullptr && std::holds_alternative<Transpose>(values->op))) return false;
    if (parts.bias == kAbsent) return true;
    const Dims bias = with_rank(graph_.shape(parts.bias), 4);
    const auto has_every = [&](size_t axis) { return bias[axis] == queries[axis]; };
    if ((bias[0] == 1 && bias[1] == 1) || (has_every(0) && has_every(1))) return true;
    // A single query's is small enough to repeat for each head.
    return queries[2] == 1 && (bias[0] == 1 || has_every(0)) && (bias[1] == 1 || has_every(1));
  }

  static Dims with_rank(Dims shape, int64_t rank) {
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return shape;
  }

  Dims with_heads(const Dims& given) const {
    Dims shape = with_rank(given, graph_.type(last_.outputs[0]).rank());
    if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
    return is_batch_of_heads_ ? Dims{shape[0] * shape[1], 1, shape[2], shape[3]} : shape;
  }

  ValueId emit(Op op, std::vector<ValueId> inputs, Dims shape) {
    const bool is_foldable = inputs.size() == 1 && graph_.values[inputs[0]].is_foldable && constant_values(shape);
    const ValueId output = graph_.add_value({.type = {DType::float32, std::move(shape)}, .is_foldable = is_foldable});
    graph_.append({last_.name, std::move(op), std::move(inputs), {output}});
    return output;
  }

  ValueId reshape(ValueId value, const Dims& shape) {
    return graph_.shape(value) == shape ? value : emit(Reshape{shape}, {value}, shape);
  }

  // As [batch, length, heads * size].
  ValueId side_by_side(ValueId value, const Shape& order) {
    const Dims from = with_heads(graph_.shape(value));
    // Merging the batch with the heads would keep two transposes of the keys from cancelling.
    if (is_batch_of_heads_) {
      const Dims given = graph_.shape(value);
      const Dims turned = {given[0], given[1], given[order[1]], given[order[3]]};
      return reshape(emit(Transpose{{0, 1, order[1], order[3]}}, {value}, turned), {from[0], turned[2], turned[3]});
    }
    const Dims to = {from[order[0]], from[order[1]], from[order[2]], from[order[3]]};
    return reshape(emit(Transpose{order}, {reshape(value, from)}, to), {to[0], to[1], to[2] * to[3]});
  }

  ValueId for_each_head(const AttentionParts& parts) {
    if (!is_batch_of_heads_) return parts.bias;
    const Dims bias = with_rank(graph_.shape(parts.bias), 4);
    const Dims repeated = {graph_.shape(parts.queries)[0], graph_.shape(parts.queries)[1], bias[2], bias[3]};
    return (bias[0] == 1 && bias[1] == 1) || bias == repeated ? parts.bias
                                                              : emit(Expand{repeated}, {parts.bias}, repeated);
  }

  ValueId bias_for(ValueId bias, const Dims& queries, const Dim& keys) {
    Dims shape = with_heads(graph_.shape(bias));
    const Dims scores = {queries[0], queries[1], queries[2], keys};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Assumptions(graph_.requirements, last_.name)
          .require(max(is_equal(shape[axis], 1), is_equal(shape[axis], scores[axis])),
                   "the mask {} does not suit the scores {}.", {shape, scores});
    }
    bias = reshape(bias, shape);
    if (shape[3] == keys) return bias;
    shape[3] = keys;
    return emit(Expand{shape}, {bias}, shape);
  }

  Graph& graph_;
  const Node& last_;
  bool is_batch_of_heads_ = false;  // Each head is an entry of the batch.
};

}  // namespace

void fuse_attention(Graph& graph) {
  AttentionMatcher matcher(graph);
  std::vector<std::optional<AttentionParts>> matches;
  matches.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) matches.push_back(matcher.match(node));
  auto match = matches.begin();
  for (Node& node : std::exchange(graph.nodes, {})) {
    const std::optional<AttentionParts>& parts = *match++;
    parts ? AttentionWriter(graph, node).write(*parts) : graph.append(std::move(node));
  }
  graph.remove_dead_nodes();
}

}  // namespace nybble
