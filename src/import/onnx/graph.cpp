#include "import/onnx/graph.h"

#include <algorithm>
#include <unordered_map>

#include "base/elements.h"
#include "base/error.h"
#include "import/onnx/scope.h"
#include "import/onnx/survey.h"

namespace nybble::onnx {
namespace {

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

ImportedModel import_graph(const Model& model, std::optional<TensorCatalog> saved, const ImportSettings& settings) {
  const Unknowns unknowns = saved ? Unknowns::accepted : Unknowns::refused;
  const int64_t node_count = survey(model, unknowns);
  std::unordered_map<std::string_view, const StoredTensor*> defaults;
  for (const StoredTensor& initializer : model.graph.initializers) defaults.emplace(initializer.name, &initializer);

  ImportedModel imported = {.tensors = std::move(saved).value_or(TensorCatalog())};
  imported.tensors.has_tables_as_layers = settings.has_tables_as_layers;
  Builder builder(settings.folder);
  std::vector<std::pair<std::string, ValueId>> inputs;
  std::map<std::string, Dim> named_sizes;
  for (const ValueInfo& input : model.graph.inputs) {
    const auto found = defaults.find(input.name);
    if (found != defaults.end() && !settings.overridden_inputs.contains(input.name)) {
      const std::shared_ptr<SourceTensor> held = imported.tensors.find_saved(escaped_name(input.name));
      const Shape& shape = held ? held->shape : found->second->tensor.shape();
      imported.optional_inputs.push_back({input.name, held ? held->dtype : found->second->tensor.dtype(), shape,
                                          std::vector<std::string>(shape.size()), true});
      continue;
    }
    Dims shape = input_shape(input, builder, named_sizes);
    inputs.emplace_back(input.name, builder.input(input.name, {input.dtype.value(), std::move(shape)}));
  }

  const std::vector<ValueId> outputs =
      import_main_graph(model, node_count, unknowns, imported.tensors, builder, inputs);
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
