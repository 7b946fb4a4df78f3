#include "compile/layout.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "ir/axes.h"

namespace nybble {
namespace {

// A value that has not been computed: it would be `source` transposed by `order`.
struct Deferred {
  ValueId source;
  Shape order;
};

template <class List>
List permute(const List& list, const Shape& order) {
  List result;
  for (const int64_t axis : order) result.push_back(list[axis]);
  return result;
}

Shape invert(const Shape& order) {
  Shape inverse(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis) inverse[order[axis]] = static_cast<int64_t>(axis);
  return inverse;
}

Shape axes_longer_than_one(const Dims& shape) {
  Shape axes = all_axes(shape.size());
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return axes;
}

bool moves_no_element(const Dims& shape, Shape order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(order);
}

// A reshape splits and merges runs of axes. If each run also lies together in the source, the source can be reshaped
// instead. This gives the order that then remains to be applied.
std::optional<Shape> order_after_reshape(const Dims& from, const Shape& order, const Dims& to) {
  const Shape from_axes = axes_longer_than_one(from);
  const Shape to_axes = axes_longer_than_one(to);
  Shape in_source = permute(order, from_axes);
  std::ranges::sort(in_source);
  const auto place = [&](size_t i) { return std::ranges::find(in_source, order[from_axes[i]]) - in_source.begin(); };

  Shape run_place(to.size(), -1);  // Axes of size 1 go first.
  size_t next_to = 0;
  size_t run_start = 0;
  for (size_t i = 0; i < from_axes.size(); ++i) {
    if (i > run_start && place(i) != place(i - 1) + 1) return std::nullopt;
    const Dim covered = product(std::span(from).first(from_axes[i] + 1));
    const auto ends_run = [&](int64_t axis) { return product(std::span(to).first(axis + 1)) == covered; };
    const auto last = std::find_if(to_axes.begin() + static_cast<ptrdiff_t>(next_to), to_axes.end(), ends_run);
    if (last == to_axes.end()) continue;
    while (next_to < to_axes.size() && to_axes[next_to] <= *last) run_place[to_axes[next_to++]] = place(run_start);
    run_start = i + 1;
  }
  if (run_start != from_axes.size() || next_to != to_axes.size()) return std::nullopt;
  Shape stored = all_axes(to.size());
  std::ranges::stable_sort(stored, {}, [&](int64_t axis) { return run_place[axis]; });
  return invert(stored);
}

// Restates `op` for inputs that have not yet been transposed by `order`. Returns false if it cannot be.
bool restate(Op& op, const Shape& order) {
  const Shape inverse = invert(order);
  if (auto* concat = std::get_if<Concat>(&op)) {
    concat->axis = order[concat->axis];
  } else if (auto* gather = std::get_if<Gather>(&op)) {
    gather->axis = order[gather->axis];
  } else if (auto* blend = std::get_if<Blend>(&op)) {
    blend->axis = order[blend->axis];
  } else if (auto* slice = std::get_if<Slice>(&op)) {
    *slice = {permute(slice->starts, inverse), permute(slice->steps, inverse), permute(slice->sizes, inverse)};
  } else if (auto* pad = std::get_if<Pad>(&op)) {
    *pad = {pad->mode, permute(pad->before, inverse), permute(pad->after, inverse)};
  } else if (auto* reduce = std::get_if<Reduce>(&op)) {
    const std::span axes = std::span(order).subspan(reduce->first_axis, reduce->axis_count);
    const auto [first, last] = std::ranges::minmax(axes);
    if (last - first + 1 != reduce->axis_count || (reduce->gives_index() && !std::ranges::is_sorted(axes)))
      return false;
    reduce->first_axis = first;
  } else {
    return std::holds_alternative<Elementwise>(op) || std::holds_alternative<Cast>(op);
  }
  return true;
}

class TransposeSinker {
 public:
  explicit TransposeSinker(Graph& graph) : graph_(graph) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      name_ = node.name;
      const bool is_foldable = !node.outputs.empty() && graph_.values[node.outputs[0]].is_foldable;
      if (!is_foldable && (defer_transpose(node) || sink_past_reshape(node) || sink_past(node))) continue;
      for (ValueId& input : node.inputs) input = computed(input);
      graph_.append(std::move(node));
    }
    for (Port& output : graph_.outputs) {
      name_ = output.name;
      output.value = computed(output.value);
    }
  }

 private:
  Deferred describe(ValueId value) const {
    const auto found = deferred_.find(value);
    return found != deferred_.end() ? found->second : Deferred{value, all_axes(graph_.shape(value).size())};
  }

  bool is_out_of_order(ValueId value) const {
    return value != kAbsent && !std::ranges::is_sorted(describe(value).order);
  }

  ValueId emit(Op op, std::vector<ValueId> inputs, Type type) {
    const bool moves_constant =
        inputs.size() == 1 && graph_.values[inputs[0]].is_foldable && constant_values(type.shape);
    const ValueId output = graph_.add_value({.type = std::move(type), .is_foldable = moves_constant});
    graph_.append({name_, std::move(op), std::move(inputs), {output}});
    return output;
  }

  ValueId reshape(ValueId value, const Dims& shape) {
    return graph_.shape(value) == shape ? value : emit(Reshape{shape}, {value}, {graph_.type(value).dtype, shape});
  }

  ValueId transpose(ValueId value, const Shape& order) {
    const Dims shape = permute(graph_.shape(value), order);
    if (moves_no_element(graph_.shape(value), order)) return reshape(value, shape);
    const auto [entry, is_new] = transposed_.try_emplace({value, order});
    if (is_new) entry->second = emit(Transpose{order}, {value}, {graph_.type(value).dtype, shape});
    return entry->second;
  }

  ValueId computed(ValueId value) {
    if (value == kAbsent) return value;
    const Deferred deferred = describe(value);
    return transpose(deferred.source, deferred.order);
  }

  // The value that gives `value`, broadcast to as many axes, when transposed by `order`.
  ValueId before_transposing(ValueId value, const Shape& order) {
    Dims shape = graph_.shape(value);
    if (shape.empty()) return computed(value);
    if (shape.size() < order.size()) {
      shape.insert(shape.begin(), order.size() - shape.size(), 1);
      value = reshape(computed(value), shape);
    }
    const Deferred deferred = describe(value);
    return transpose(deferred.source, permute(deferred.order, invert(order)));
  }

  // Whether before_transposing would copy a tensor that has as many axes as `order`, at run time.
  bool needs_copy(ValueId value, const Shape& order) const {
    const Deferred deferred = describe(value);
    if (graph_.values[value].is_foldable || deferred.order.size() != order.size()) return false;
    const Shape needed = permute(deferred.order, invert(order));
    return !moves_no_element(graph_.shape(deferred.source), needed) && !transposed_.contains({deferred.source, needed});
  }

  bool defer_transpose(const Node& node) {
    const auto* op = std::get_if<Transpose>(&node.op);
    if (op == nullptr) return false;
    const Deferred input = describe(node.inputs[0]);
    deferred_[node.outputs[0]] = {input.source, permute(input.order, op->order)};
    return true;
  }

  bool sink_past_reshape(const Node& node) {
    const auto* op = std::get_if<Reshape>(&node.op);
    if (op == nullptr || !is_out_of_order(node.inputs[0])) return false;
    const Deferred input = describe(node.inputs[0]);
    if (moves_no_element(graph_.shape(input.source), input.order)) return false;
    const std::optional<Shape> order = order_after_reshape(graph_.shape(node.inputs[0]), input.order, op->shape);
    if (!order) return false;
    deferred_[node.outputs[0]] = {reshape(input.source, permute(op->shape, invert(*order))), *order};
    return true;
  }

  bool sink_past(const Node& node) {
    if (node.outputs.size() != 1 || node.inputs.empty()) return false;
    Type type = graph_.type(node.outputs[0]);
    // Only the first input of a Gather, Blend or Pad is laid out like the output.
    const bool all_inputs = std::holds_alternative<Elementwise>(node.op) || std::holds_alternative<Concat>(node.op);
    const std::span data = std::span(node.inputs).first(all_inputs ? node.inputs.size() : 1);
    const auto leads = [&](ValueId input) {
      return is_out_of_order(input) && graph_.type(input).rank() == type.rank();
    };
    const auto leader = std::ranges::find_if(data, leads);
    if (leader == data.end()) return false;

    const Shape order = describe(*leader).order;
    const auto copies_added = std::ranges::count_if(data, [&](ValueId input) { return needs_copy(input, order); });
    const auto copies_saved =
        std::ranges::count_if(data, [&](ValueId input) { return describe(input).order == order; });
    Op op = node.op;
    if (copies_added >= copies_saved || !restate(op, order)) return false;

    std::vector<ValueId> inputs = node.inputs;
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = i < data.size() ? before_transposing(inputs[i], order) : computed(inputs[i]);
    type.shape = permute(type.shape, invert(order));
    deferred_[node.outputs[0]] = {emit(std::move(op), std::move(inputs), std::move(type)), order};
    return true;
  }

  Graph& graph_;
  std::string name_;
  std::unordered_map<ValueId, Deferred> deferred_;
  std::map<std::pair<ValueId, Shape>, ValueId> transposed_;
};

}  // namespace

void sink_transposes(Graph& graph) {
  TransposeSinker(graph).run();
  graph.remove_dead_nodes();
}

}  // namespace nybble
