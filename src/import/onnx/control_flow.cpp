// Operators that hold graphs, and those for optional values, which here are always known to be present or absent.
#include "import/onnx/idioms.h"
#include "import/onnx/node.h"

namespace nybble::onnx {
namespace {

Values inputs_from(const Call& call, size_t first) {
  Values values;
  for (size_t i = first; i < call.input_count(); ++i) values.push_back(call.input(i));
  return values;
}

std::pair<Values, Values> split_at(const Values& values, int64_t count) {
  if (count > std::ssize(values)) fail("its body gives too few outputs.");
  return {{values.begin(), values.begin() + count}, {values.begin() + count, values.end()}};
}

Values import_if(const Call& call) {
  return add_if(call.builder(), call.input(0), [&](Subgraph& branch, bool condition) {
    return call.import_subgraph(condition ? "then_branch" : "else_branch", {&branch}, {});
  });
}

Values import_loop(const Call& call) {
  Builder& builder = call.builder();
  const Dim limit =
      call.has_input(0) ? min(read_size(builder, call.input(0)), Dim(kLargestSizeRead)) : kLargestSizeRead;
  const LoopStart start = {limit, inputs_from(call, 2), call.input_or_absent(1)};
  const std::vector<ValueInfo>& taken = call.graph("body").inputs;
  return add_loop(builder, start, [&](Subgraph& body, ValueId number, const Values& carried) {
    Values inputs = {number, body.builder().scalar(1, DType::boolean)};
    for (size_t i = 0; i < std::min(inputs.size(), taken.size()); ++i) {
      if (const auto& shape = taken[i].shape; shape && shape->size() == 1)
        inputs[i] = body.builder().reshape(inputs[i], {1});
    }
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const auto [condition, rest] = split_at(call.import_subgraph("body", {&body}, inputs), 1);
    auto [next, slices] = split_at(rest, std::ssize(carried));
    return Turn{std::move(next), std::move(slices), condition[0]};
  });
}

int64_t listed_at(const Call& call, const char* attribute, size_t index) {
  const Shape values = call.integers(attribute).value_or(Shape());
  if (!values.empty() && index >= values.size()) fail("its {} are too few.", attribute);
  return values.empty() ? 0 : values[index];
}

// `outer` is the graph that has the node, or a loop within it.
Values scan(const Call& call, Subgraph& outer, const Values& inputs) {
  Builder& builder = outer.builder();
  const int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(inputs)) fail("its num_scan_inputs is {}, of {} inputs.", count, inputs.size());
  auto [states, sequences] = split_at(inputs, std::ssize(inputs) - count);
  for (size_t i = 0; i < sequences.size(); ++i) {
    Term sequence(builder, sequences[i]);
    sequence = sequence.move_axis(resolve_axis(listed_at(call, "scan_input_axes", i), sequence.rank()), 0);
    const bool is_backwards = listed_at(call, call.opset() < 9 ? "directions" : "scan_input_directions", i) != 0;
    sequences[i] = (is_backwards ? sequence.reversed(0) : sequence).id();
  }
  Values outputs =
      add_scan(builder, states, sequences, [&](Subgraph& body, const Values& carried, const Values& items) {
        Values given = carried;
        given.insert(given.end(), items.begin(), items.end());
        auto [next, slices] = split_at(call.import_subgraph("body", {&outer, &body}, given), std::ssize(carried));
        return Turn{std::move(next), std::move(slices)};
      });
  for (size_t i = 0; states.size() + i < outputs.size(); ++i) {
    Term stack(builder, outputs[states.size() + i]);
    if (listed_at(call, "scan_output_directions", i) != 0) stack = stack.reversed(0);
    outputs[states.size() + i] =
        stack.move_axis(0, resolve_axis(listed_at(call, "scan_output_axes", i), stack.rank())).id();
  }
  return outputs;
}

// In opset 8, everything has a batch axis in front.
Values import_scan(const Call& call) {
  Subgraph here(call.builder(), /*in_line=*/true);
  if (call.opset() >= 9) return scan(call, here, call.inputs());
  if (call.has_input(0)) fail("sequence_lens is not supported. Export the model for opset 9 or later.");
  return add_scan(call.builder(), {}, inputs_from(call, 1), [&](Subgraph& entry, const Values&, const Values& inputs) {
    return Turn{.slices = scan(call, entry, inputs)};
  });
}

Values pass_on(const Call& call) { return {call.input_as_stored(0)}; }

}  // namespace

Operators control_flow_operators() {
  return {
      {"If", import_if},
      {"Loop", import_loop},
      {"Optional", pass_on},
      {"OptionalGetElement", pass_on},
      {"OptionalHasElement",
       [](const Call& call) { return Values{call.builder().scalar(call.has_input(0) ? 1 : 0, DType::boolean)}; }},
      {"Scan", import_scan},
  };
}

}  // namespace nybble::onnx
