#include "import/onnx/graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/elements.h"
#include "import/blocks.h"
#include "import/onnx/node.h"
#include "import/onnx/node_order.h"

namespace nybble::onnx {
namespace {

constexpr int64_t kOldestOpset = 7;

const Operators& operators() {
  static const Operators all = [] {
    Operators merged;
    for (const auto part : {layer_operators, low_bit_operators, math_operators, norm_operators, reduction_operators,
                            resize_operators, selection_operators, shape_operators}) {
      merged.merge(part());
    }
    return merged;
  }();
  return all;
}

std::string operator_name(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "::" + node.op_type;
}

void find_unsupported(const Graph& graph, std::set<std::string>& names) {
  for (const Node& node : graph.nodes) {
    const std::string name = operator_name(node);
    if (name != "If" && !operators().contains(name)) names.insert(printable(name));
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) find_unsupported(*attribute.graph, names);
    }
  }
}

void check_supported(const Model& model) {
  std::set<std::string> names;
  find_unsupported(model.graph, names);
  if (!names.empty()) {
    fail(
        "it uses {} that nybble does not support: {}. Export the model without {}; docs/models.md lists the supported "
        "ones.",
        names.size() == 1 ? "an operator" : "operators", fmt::join(names, ", "), names.size() == 1 ? "it" : "them");
  }
  if (const auto opset = model.opsets.find(""); opset != model.opsets.end() && opset->second < kOldestOpset) {
    fail("it uses opset {}, and nybble reads {} and later. Upgrade it with onnx.version_converter.", opset->second,
         kOldestOpset);
  }
  if (model.graph.outputs.empty()) fail("its graph has no outputs. Export the model again.");
}

// The names in one ONNX graph. A branch that is taken at run time has a builder of its own, and what it uses of the
// graphs around it become its arguments.
class Scope {
 public:
  Scope(const Model& model, Builder& builder, Scope* outer = nullptr)
      : model_(model), builder_(builder), outer_(outer) {}

  void define(const std::string& name, ValueId value) { values_[name] = value; }

  std::vector<ValueId> import(const Graph& graph) {
    for (const NamedTensor& initializer : graph.initializers) {
      if (!values_.contains(initializer.name)) define(initializer.name, builder_.constant(initializer.tensor));
    }
    for (const Node* node : in_running_order(graph)) import(*node);
    std::vector<ValueId> outputs;
    outputs.reserve(graph.outputs.size());
    for (const ValueInfo& output : graph.outputs) outputs.push_back(find(output.name));
    return outputs;
  }

 private:
  ValueId find(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (outer_ == nullptr) fail("nothing in the model computes '{}'.", printable(name));
    const ValueId outside = outer_->find(name);
    return values_[name] = &outer_->builder_ == &builder_ ? outside : capture(outside);
  }

  ValueId capture(ValueId outside) {
    Builder& outer = outer_->builder_;
    if (const std::optional<Tensor> constant = outer.constant_of(outside)) return builder_.constant(*constant);
    if (std::optional<Sizes> sizes = outer.sizes_of(outside)) return builder_.sizes(std::move(*sizes));
    arguments_.push_back(outside);
    return builder_.input("", outer.type(outside));
  }

  void import(const Node& node) {
    const std::string& name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    try {
      builder_.name_nodes(name);
      std::vector<ValueId> inputs;
      inputs.reserve(node.inputs.size());
      for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? kAbsent : find(input));
      const auto opset = model_.opsets.find(node.domain);
      const Call call(builder_, node, opset != model_.opsets.end() ? opset->second : 1, std::move(inputs));
      const auto importer = operators().find(operator_name(node));
      const Values outputs = importer != operators().end() ? importer->second(call) : import_if(call, name);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i].empty()) continue;
        if (i >= outputs.size()) fail("its output {} ('{}') is not supported.", i, printable(node.outputs[i]));
        define(node.outputs[i], outputs[i]);
      }
    } catch (const Error& error) {
      const std::string_view remedy = outer_ == nullptr ? " Check the model's input shapes, or export it again." : "";
      fail("node '{}' ({}): {}{}", printable(name), printable(node.op_type), error.what(), remedy);
    }
  }

  static const Graph& branch_of(const Call& call, bool condition) {
    const Attribute* attribute = call.find(condition ? "then_branch" : "else_branch", Attribute::Kind::graph);
    if (attribute == nullptr) fail("a branch is missing.");
    return *attribute->graph;
  }

  Values import_if(const Call& call, const std::string& name) {
    const ValueId condition = builder_.reshape(call.input(0), {});
    if (const std::optional<Sizes> known = builder_.sizes_of(condition); known && known->values[0].is_constant()) {
      return Scope(model_, builder_, this).import(branch_of(call, known->values[0] != 0));
    }
    // Both branches take the arguments of both, so that one list serves.
    Values arguments;
    std::vector<Builder> builders = {builder_.nested(), builder_.nested()};
    for (Builder& builder : builders) {
      for (const ValueId argument : arguments) builder.input("", builder_.type(argument));
      Scope scope(model_, builder, this);
      for (const ValueId output : scope.import(branch_of(call, &builder == builders.data())))
        builder.output(name, widen(builder, output));
      arguments.insert(arguments.end(), scope.arguments_.begin(), scope.arguments_.end());
    }
    for (size_t i = builders[0].graph().inputs.size(); i < arguments.size(); ++i)
      builders[0].input("", builder_.type(arguments[i]));
    return builder_.branch(condition, arguments, std::move(builders[0].graph()), std::move(builders[1].graph()));
  }

  const Model& model_;
  Builder& builder_;
  Scope* outer_;
  std::unordered_map<std::string, ValueId> values_;
  Values arguments_;
};

// Batches are usually 1, images 3 x 224 x 224, and sequences some 128 long.
int64_t typical_size(const std::vector<Dimension>& shape, size_t axis) {
  if (axis == 0) return 1;
  if (shape.size() != 4) return 128;
  return axis == 1 && (shape[3].size < 0 || shape[3].size > 4) ? 3 : 224;
}

// Inputs that give an axis one name must agree on its size.
Dims input_shape(const ValueInfo& input, Builder& builder, std::map<std::string, Dim>& named) {
  if (!input.dtype || !input.shape) {
    fail("the input '{}' does not state its {}. Export the model with typed inputs; their sizes may stay dynamic.",
         printable(input.name), input.dtype ? "number of axes" : "type");
  }
  if (input.shape->size() > kMostAxes)
    fail("the input '{}' has more than {} axes, which is not supported.", printable(input.name), kMostAxes);
  Dims shape;
  for (const Dimension& dimension : *input.shape) {
    const std::string& name = dimension.name;
    const bool is_anonymous = name.empty() || name == "?" || name == "None" || name == "-1";
    if (dimension.size >= 0) {
      shape.emplace_back(dimension.size);
    } else if (!is_anonymous && named.contains(name) && std::ranges::count(*input.shape, name, &Dimension::name) == 1) {
      shape.push_back(named.at(name));
    } else {
      shape.push_back(builder.new_length(is_anonymous ? "?" : name, typical_size(*input.shape, shape.size())));
      named.emplace(name, shape.back());
    }
  }
  return shape;
}

}  // namespace

ImportedModel import_graph(const Model& model, const ImportSettings& settings) {
  check_supported(model);
  std::unordered_map<std::string_view, const Tensor*> defaults;
  for (const NamedTensor& initializer : model.graph.initializers)
    defaults.emplace(initializer.name, &initializer.tensor);

  ImportedModel imported;
  Builder builder(settings.folder);
  Scope scope(model, builder);
  std::map<std::string, Dim> named_sizes;
  for (const ValueInfo& input : model.graph.inputs) {
    const auto found = defaults.find(input.name);
    if (found != defaults.end() && !settings.overridden_inputs.contains(input.name)) {
      const Tensor& tensor = *found->second;
      imported.optional_inputs.push_back(
          {input.name, tensor.dtype(), tensor.shape(), std::vector<std::string>(tensor.shape().size()), true});
      continue;
    }
    Dims shape = input_shape(input, builder, named_sizes);
    scope.define(input.name, builder.input(input.name, {input.dtype.value(), std::move(shape)}));
  }

  const std::vector<ValueId> outputs = scope.import(model.graph);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueInfo& output = model.graph.outputs[i];
    builder.name_nodes(output.name);
    const bool was_widened = output.dtype && is_half_width_float(*output.dtype) && is_float(builder.dtype(outputs[i]));
    builder.output(output.name, was_widened ? builder.cast(outputs[i], *output.dtype) : outputs[i]);
  }
  imported.graph = std::move(builder.graph());
  return imported;
}

}  // namespace nybble::onnx
