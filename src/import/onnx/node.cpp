#include "import/onnx/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/shape.h"
#include "import/channels_first.h"
#include "import/onnx/harmless.h"
#include "import/onnx/survey.h"

namespace nybble::onnx {

ValueId Call::input_as_stored(size_t index) const {
  if (!has_input(index)) fail("its input {} is missing.", index);
  is_input_read_[index] = true;
  return inputs_[index];
}

std::string Call::input_key(size_t index) const {
  return stored_or_absent(index) != kAbsent ? surroundings_.key_of(node_.inputs[index]) : "";
}

ValueId Call::input(size_t index) const { return widen(builder_, input_as_stored(index)); }

Term Call::term(size_t index, int64_t rank) const {
  const Term value = term(index);
  if (value.rank() != rank) fail("its input {} is {}, but must have {} axes.", index, dims_text(value.shape()), rank);
  return value;
}

std::vector<ValueId> Call::inputs() const {
  std::vector<ValueId> all = {input(0)};
  for (size_t index = 1; index < input_count(); ++index) all.push_back(input(index));
  return all;
}

Tensor Call::constant_input(size_t index) const {
  const std::optional<Tensor> tensor = builder_.constant_of(input_as_stored(index));
  if (!tensor) {
    fail("its input '{}' is computed at run time, which is not supported. Export it as an initializer.",
         printable(node_.inputs[index]));
  }
  return *tensor;
}

const Attribute* Call::find(std::string_view name, Attribute::Kind kind) const {
  const auto found = std::ranges::find(node_.attributes, name, &Attribute::name);
  if (found == node_.attributes.end()) return nullptr;
  if (found->kind != kind) fail("its attribute '{}' has the wrong type.", name);
  attributes_read_.add(name);
  return &*found;
}

int64_t Call::integer(std::string_view name) const {
  const Attribute* attribute = find(name, Attribute::Kind::i);
  if (attribute == nullptr) fail("its attribute '{}' is missing.", name);
  return attribute->i;
}

int64_t Call::integer(std::string_view name, int64_t fallback) const {
  const Attribute* attribute = find(name, Attribute::Kind::i);
  return attribute != nullptr ? attribute->i : fallback;
}

float Call::real(std::string_view name, float fallback) const {
  const Attribute* attribute = find(name, Attribute::Kind::f);
  return attribute != nullptr ? attribute->f : fallback;
}

std::string Call::text(std::string_view name, std::string fallback) const {
  const Attribute* attribute = find(name, Attribute::Kind::s);
  if (attribute == nullptr) return fallback;
  return attribute->s;
}

std::optional<Shape> Call::integers(std::string_view name) const {
  const Attribute* attribute = find(name, Attribute::Kind::ints);
  return attribute != nullptr ? std::optional(attribute->ints) : std::nullopt;
}

size_t Call::choice(std::string_view name, const std::vector<std::string_view>& choices) const {
  const std::string given = text(name, std::string(choices.front()));
  const auto found = std::ranges::find(choices, given);
  if (found == choices.end())
    fail("its {} is '{}', but must be one of {}.", name, printable(given), fmt::join(choices, ", "));
  return found - choices.begin();
}

const Graph& Call::graph(std::string_view name) const {
  const Attribute* attribute = find(name, Attribute::Kind::graph);
  if (attribute == nullptr) fail("its {} is missing.", name);
  return *attribute->graph;
}

Values Call::import_subgraph(std::string_view name, const Nesting& nesting, const Values& inputs) const {
  if (const size_t taken = graph(name).inputs.size(); taken != inputs.size())
    fail("its {} takes {} inputs instead of {}.", name, taken, inputs.size());
  Values outputs = surroundings_.import_subgraph(*find(name, Attribute::Kind::graph), nesting, inputs);
  for (ValueId& output : outputs) output = widen(nesting.back()->builder(), output);
  return outputs;
}

Values Call::as(const std::string& op_type, Values inputs, const std::vector<Attribute>& more) const {
  Node node = {.inputs = node_.inputs, .outputs = {"y"}, .attributes = more};
  node.inputs.resize(inputs.size());
  node.attributes.insert(node.attributes.end(), node_.attributes.begin(), node_.attributes.end());
  const Call other(surroundings_, node, INT32_MAX, std::move(inputs));
  Values outputs = all_operators().at(op_type)(other);

  // What the other operator read of this node's attributes counts as read.
  const std::vector<std::string> unread = other.unread_attributes([](std::string_view) { return false; });
  const std::set<std::string_view> left(unread.begin(), unread.end());
  for (const Attribute& own : node_.attributes) {
    if (!left.contains(own.name) && std::ranges::count(more, own.name, &Attribute::name) == 0)
      attributes_read_.add(own.name);
  }
  return outputs;
}

std::vector<std::string> Call::unread_attributes(IsHarmless is_harmless) const {
  std::vector<std::string> names(node_.attributes.size());
  std::ranges::transform(node_.attributes, names.begin(), &Attribute::name);
  return attributes_read_.unread(std::move(names), is_harmless);
}

void Call::refuse_unread() const {
  constexpr std::string_view kRemedy = "Export the model without that, or try a newer nybble.";
  const std::string op = operator_name(node_);
  refuse_settings(unread_attributes([&](std::string_view name) { return is_harmless_attribute(op, name); }),
                  "attribute", kRemedy);
  std::vector<std::string> unread;
  for (size_t index = 0; index < input_count(); ++index) {
    if (has_input(index) && !is_input_read_[index] && !is_harmless_input(op, index))
      unread.push_back(node_.inputs[index]);
  }
  refuse_settings(unread, "input", kRemedy);
}

std::optional<Dims> Call::sizes(std::string_view attribute, size_t input_index) const {
  Dims values;
  if (has_input(input_index)) {
    values = builder_.read_sizes(input(input_index));
  } else if (const std::optional<Shape> listed = integers(attribute)) {
    values = to_dims(*listed);
  } else {
    return std::nullopt;
  }
  for (Dim& value : values) {
    if (value.is_constant()) value = std::clamp(value.value(), -kLargestSizeRead, kLargestSizeRead);
  }
  return values;
}

std::optional<AxisList> Call::axes(size_t input_index, int64_t rank) const {
  const std::optional<Dims> listed = sizes("axes", input_index);
  return listed ? std::optional(AxisList(builder_, *listed, rank)) : std::nullopt;
}

const Operators& all_operators() {
  static const Operators all = [] {
    Operators merged;
    for (const auto part :
         {attention_operators,  bit_operators,          control_flow_operators, determinant_operators,
          distinct_operators,   einsum_operators,       fused_operators,        fused_attention_operators,
          generating_operators, group_query_operators,  indexing_operators,     layer_operators,
          loss_operators,       low_bit_operators,      math_operators,         norm_operators,
          ordering_operators,   patch_operators,        qlinear_operators,      quantization_operators,
          random_operators,     recurrent_operators,    reduction_operators,    resize_operators,
          sampling_operators,   selection_operators,    shape_operators,        signal_operators,
          stateful_operators,   trigonometric_operators}) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

void require_step(Builder& builder, const Dim& step) {
  builder.assume().require(Dim(1) - is_equal(step, 0), "its step must not be 0.", {});
}

}  // namespace nybble::onnx
