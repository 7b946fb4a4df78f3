#include "import/onnx/scope.h"

#include <algorithm>
#include <memory>
#include <set>
#include <unordered_map>

#include "base/shape.h"
#include "formats/onnx_skeleton.h"
#include "formats/text.h"
#include "import/onnx/coded_constants.h"
#include "import/onnx/known_codes.h"
#include "import/onnx/node.h"
#include "import/onnx/node_order.h"

namespace nybble::onnx {
namespace {

// A loop's body is built again until its shapes settle, so nested loops multiply the work.
constexpr int64_t kMostImportsPerNode = 64;
constexpr int kDeepestScope = 128;

// What one place in the model has added to the catalogue, so that building it again adds nothing.
struct Visit {
  std::map<const void*, std::shared_ptr<SourceTensor>> tensors;  // By the address of the name.
  std::map<std::pair<const Node*, std::string>, std::unique_ptr<Visit>> inner;
};

struct WholeModel {
  const Model& model;
  TensorCatalog& tensors;
  int64_t imports_left;
  Unknowns unknowns;
};

// What a function's nodes refer to.
struct Frame {
  const Opsets& opsets;
  std::vector<Attribute> attributes;
};

// The names in one graph, or in one call of a function.
class Scope final : public Surroundings {
 public:
  Scope(WholeModel& whole, Builder& builder, const Frame& frame, Visit& visit)
      : whole_(whole), builder_(builder), frame_(frame), visit_(visit) {}

  Builder& builder() override { return builder_; }
  TensorCatalog& catalog() override { return whole_.tensors; }
  KnownCodes& known_codes() override { return *known_codes_; }

  std::string key_of(const std::string& name) const override {
    const bool is_own = outer_ == nullptr || (values_.contains(name) && !captured_.contains(name));
    return is_own ? own_key(name) : outer_->key_of(name);
  }

  Values import_subgraph(const Attribute& attribute, const Nesting& nesting, const Values& inputs) override {
    Scope inner = inside(attribute.name, nesting.back()->builder(), frame_);
    inner.outer_ = this;
    inner.nesting_ = nesting;
    for (size_t i = 0; i < inputs.size(); ++i) inner.define(attribute.graph->inputs[i].name, inputs[i]);
    const std::string name = builder_.node_name();
    Values outputs = inner.import(*attribute.graph);
    builder_.name_nodes(name);
    return outputs;
  }

  void define(const std::string& name, ValueId value) {
    values_[name] = value;
    captured_.erase(name);
  }

  Values import(const Graph& graph) {
    for (const auto& [name, tensor, packing] : graph.initializers) {
      if (!values_.contains(name)) define(name, stored(name, tensor, packing));
    }
    for (const Node* node : in_running_order(graph)) import(*node);
    Values outputs;
    outputs.reserve(graph.outputs.size());
    for (const ValueInfo& output : graph.outputs) {
      outputs.push_back(find(output.name));
      if (outputs.back() == kAbsent) fail("its output '{}' is an input that was left out.", printable(output.name));
    }
    return outputs;
  }

 private:
  std::string own_key(const std::string& name) const { return prefix_ + escaped_name(name); }

  // For a graph that belongs to the current node.
  Scope inside(const std::string& part, Builder& builder, const Frame& frame) {
    if (depth_ == kDeepestScope)
      fail("its graphs are nested more than {} deep. Export it with flatter control flow.", kDeepestScope);
    std::unique_ptr<Visit>& visit = visit_.inner[{node_, part}];
    if (!visit) visit = std::make_unique<Visit>();
    Scope inner(whole_, builder, frame, *visit);
    inner.prefix_ = subgraph_prefix(prefix_, node_->outputs, part);
    inner.depth_ = depth_ + 1;
    if (&builder == &builder_) inner.known_codes_ = known_codes_;
    return inner;
  }

  ValueId find(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (outer_ == nullptr) fail("nothing in the model computes '{}'.", printable(name));
    ValueId value = outer_->find(name);
    for (Subgraph* subgraph : nesting_) value = subgraph->capture(value);
    captured_.insert(name);
    return values_[name] = value;
  }

  ValueId stored(const std::string& name, const Tensor& tensor, const std::optional<Packing>& packing) {
    std::shared_ptr<SourceTensor>& source = visit_.tensors[&name];
    if (!source) {
      source = catalog().find_saved(own_key(name));
      if (!source) source = catalog().add(own_key(name), tensor);
      if (packing) source = unpacked(catalog(), source, *packing);
    }
    return builder_.graph().add_source(source);
  }

  // Names a node's result if it is a constant. A saved model may hold that result in place of the node's inputs.
  ValueId computed(const std::string& name, ValueId id) {
    Value& value = builder_.graph().values[id];
    if (!value.is_foldable) return id;
    std::string key = own_key(name);
    const Shape shape = constant_values(value.type.shape).value();
    const std::shared_ptr<SourceTensor> saved = catalog().find_saved(key);
    if (saved && saved->shape != shape) {
      fail("its output is {}, but was saved as {}.", shape_text(shape), shape_text(saved->shape));
    }
    if (saved && !saved->is_computed) return builder_.graph().add_source(saved);
    if (value.source) return id;
    std::shared_ptr<SourceTensor>& source = visit_.tensors[&name];
    if (!source) source = saved ? saved : catalog().add({key, value.type.dtype, shape});
    source->is_computed = true;
    if (value.constant) source->is_read = true;
    value.source = source;
    return id;
  }

  // A copy with the attributes of the call in place of references to them. Nothing if it has no reference.
  std::optional<Node> resolved(const Node& node) const {
    if (std::ranges::all_of(node.attributes, &std::string::empty, &Attribute::reference)) return std::nullopt;
    Node copy = node;
    copy.attributes.clear();
    for (const Attribute& attribute : node.attributes) {
      const auto given = std::ranges::find(frame_.attributes, attribute.reference, &Attribute::name);
      if (!attribute.reference.empty() && given == frame_.attributes.end()) continue;
      copy.attributes.emplace_back(attribute.reference.empty() ? attribute : *given).name = attribute.name;
    }
    return copy;
  }

  Values call_function(const Node& node, const Values& inputs) {
    const LocalFunction& function = whole_.model.functions[node.function];
    const std::vector<ValueInfo>& taken = function.body.inputs;
    if (inputs.size() > taken.size()) fail("it has {} inputs, but its function takes {}.", inputs.size(), taken.size());
    Frame frame = {function.opsets, node.attributes};
    frame.attributes.insert(frame.attributes.end(), function.defaults.begin(), function.defaults.end());
    Scope inner = inside("function", builder_, frame);
    inner.caller_ = builder_.node_name() + "/";
    for (size_t i = 0; i < taken.size(); ++i) inner.define(taken[i].name, i < inputs.size() ? inputs[i] : kAbsent);
    return inner.import(function.body);
  }

  Values outputs_of(const Node& node) {
    Values inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? kAbsent : find(input));
    if (node.function >= 0) return call_function(node, inputs);
    const auto opset = frame_.opsets.find(node.domain);
    const Call call(*this, node, opset != frame_.opsets.end() ? opset->second : 1, std::move(inputs));
    Values outputs = all_operators().at(operator_name(node))(call);
    if (whole_.unknowns == Unknowns::refused) call.refuse_unread();
    return outputs;
  }

  static std::optional<Packing> packing_of(const Node& constant) {
    const auto value = std::ranges::find(constant.attributes, "value", &Attribute::name);
    return value != constant.attributes.end() ? value->packing : std::nullopt;
  }

  void import(const Node& node) {
    const std::string& name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
    try {
      if (--whole_.imports_left < 0)
        fail("too many loops whose shapes change are nested around it. Export it with flatter control flow.");
      node_ = &node;
      builder_.name_nodes(caller_ + name);
      const std::optional<Node> copy = resolved(node);
      const Values outputs = outputs_of(copy ? *copy : node);
      const bool is_constant = node.op_type == "Constant" && node.function < 0;
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const std::string& output = node.outputs[i];
        if (output.empty()) continue;
        if (i >= outputs.size())
          fail("its output {} ('{}') is not supported. Export the model without it.", i, printable(output));
        define(output, is_constant
                           ? stored(output, builder_.constant_of(outputs[i]).value(), packing_of(copy ? *copy : node))
                           : computed(output, outputs[i]));
      }
    } catch (const Error& error) {
      // A second sentence is the error's own remedy.
      const bool needs_remedy = depth_ == 0 && !contains(error.what(), ". ");
      const std::string_view remedy = needs_remedy ? " Check the model's input shapes, or export it again." : "";
      fail("node '{}' ({}): {}{}", printable(name), printable(node.op_type), error.what(), remedy);
    }
  }

  WholeModel& whole_;
  Builder& builder_;
  const Frame& frame_;
  Visit& visit_;
  std::shared_ptr<KnownCodes> known_codes_ = std::make_shared<KnownCodes>();
  int depth_ = 0;
  // A function has neither, since it sees only its inputs.
  Scope* outer_ = nullptr;
  Nesting nesting_;
  std::string prefix_;  // Of this graph's names in the catalogue.
  std::string caller_;  // The prefix of its nodes' names.
  std::set<std::string> captured_;
  std::unordered_map<std::string, ValueId> values_;
  const Node* node_ = nullptr;  // The one that is being imported.
};

}  // namespace

Values import_main_graph(const Model& model, int64_t node_count, Unknowns unknowns, TensorCatalog& tensors,
                         Builder& builder, const std::vector<std::pair<std::string, ValueId>>& inputs) {
  WholeModel whole = {model, tensors, node_count * kMostImportsPerNode, unknowns};
  const Frame frame = {model.opsets};
  Visit visit;
  Scope scope(whole, builder, frame, visit);
  for (const auto& [name, value] : inputs) scope.define(name, value);
  return scope.import(model.graph);
}

}  // namespace nybble::onnx
