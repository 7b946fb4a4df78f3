#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "formats/onnx.h"
#include "formats/read_settings.h"
#include "import/onnx/axis_list.h"
#include "import/term.h"
#include "ir/axes.h"
#include "ir/builder.h"
#include "ir/control_flow.h"
#include "quant/source_tensor.h"

namespace nybble::onnx {

class KnownCodes;

// The way from a node's graph to one within it, outermost first.
using Nesting = std::vector<Subgraph*>;

// What an importer can reach beyond its node.
class Surroundings {
 public:
  virtual ~Surroundings() = default;

  virtual Builder& builder() = 0;
  virtual TensorCatalog& catalog() = 0;
  virtual KnownCodes& known_codes() = 0;
  // The catalogue's name for a value that the node reads.
  virtual std::string key_of(const std::string& name) const = 0;
  // Builds the graph in an attribute of the node, and gives its outputs.
  virtual Values import_subgraph(const Attribute& attribute, const Nesting& nesting, const Values& inputs) = 0;
};

// One ONNX node, as its importer sees it. It notes which attributes and inputs were asked for.
class Call {
 public:
  Call(Surroundings& surroundings, const Node& node, int64_t opset, std::vector<ValueId> inputs)
      : surroundings_(surroundings),
        builder_(surroundings.builder()),
        node_(node),
        opset_(opset),
        inputs_(std::move(inputs)),
        is_input_read_(inputs_.size()) {}

  Builder& builder() const { return builder_; }
  int64_t opset() const { return opset_; }

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t index) const { return index < inputs_.size() && inputs_[index] != kAbsent; }
  // Widened to float32 if it is a narrower float.
  ValueId input(size_t index) const;
  ValueId input_or_absent(size_t index) const { return has_input(index) ? input(index) : kAbsent; }
  ValueId input_as_stored(size_t index) const;
  ValueId stored_or_absent(size_t index) const { return has_input(index) ? input_as_stored(index) : kAbsent; }
  Term term(size_t index) const { return {builder_, input(index)}; }
  // The same, for one that must have this many axes.
  Term term(size_t index, int64_t rank) const;
  std::vector<ValueId> inputs() const;
  // For an input that must not vary from run to run.
  Tensor constant_input(size_t index) const;

  TensorCatalog& catalog() const { return surroundings_.catalog(); }
  KnownCodes& known_codes() const { return surroundings_.known_codes(); }
  // Empty if the input is absent.
  std::string input_key(size_t index) const;

  size_t output_count() const { return node_.outputs.size(); }
  bool has_output(size_t index) const { return index < output_count() && !node_.outputs[index].empty(); }

  // Null when absent.
  const Attribute* find(std::string_view name, Attribute::Kind kind) const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  float real(std::string_view name, float fallback) const;
  std::string text(std::string_view name, std::string fallback) const;
  std::optional<Shape> integers(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback) const {
    return find(name, Attribute::Kind::i) != nullptr ? dtype_from_code(integer(name)) : fallback;
  }
  // The place among `choices` of a text attribute. The first is its default.
  size_t choice(std::string_view name, const std::vector<std::string_view>& choices) const;
  const Graph& graph(std::string_view name) const;

  // A list that was an attribute in earlier opsets and is an input in later ones.
  std::optional<Dims> sizes(std::string_view attribute, size_t input_index) const;
  // The same, for axes of a tensor with `rank` of them.
  std::optional<AxisList> axes(size_t input_index, int64_t rank) const;

  // The outputs of the graph in an attribute, widened as inputs are.
  Values import_subgraph(std::string_view name, const Nesting& nesting, const Values& inputs) const;
  // What another operator, in its newest form, gives for these inputs. It sees this node's attributes, behind `more`.
  Values as(const std::string& op_type, Values inputs, const std::vector<Attribute>& more = {}) const;

  // Once the importer is done, refuses the attributes and inputs that it did not read, unless they are harmless.
  void refuse_unread() const;

 private:
  std::vector<std::string> unread_attributes(IsHarmless is_harmless) const;

  Surroundings& surroundings_;
  Builder& builder_;
  const Node& node_;
  int64_t opset_;
  std::vector<ValueId> inputs_;
  mutable std::vector<bool> is_input_read_;
  mutable ReadSettings attributes_read_;
};

inline Attribute integer_attribute(std::string name, int64_t value) {
  return {.name = std::move(name), .kind = Attribute::Kind::i, .i = value};
}

// Refuses a step of 0, at load or once it is known.
void require_step(Builder& builder, const Dim& step);

using Importer = Values (*)(const Call&);
// By operator name, with "domain::" in front for a domain other than ONNX's own.
using Operators = std::map<std::string, Importer>;

const Operators& all_operators();

Operators attention_operators();
Operators bit_operators();
Operators control_flow_operators();
Operators determinant_operators();
Operators distinct_operators();
Operators einsum_operators();
Operators fused_operators();
Operators fused_attention_operators();
Operators generating_operators();
Operators group_query_operators();
Operators indexing_operators();
Operators layer_operators();
Operators loss_operators();
Operators low_bit_operators();
Operators math_operators();
Operators norm_operators();
Operators ordering_operators();
Operators patch_operators();
Operators qlinear_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators shape_operators();
Operators signal_operators();
Operators stateful_operators();
Operators trigonometric_operators();

}  // namespace nybble::onnx
