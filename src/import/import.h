#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/adapter_files.h"
#include "formats/model_source.h"
#include "ir/builder.h"
#include "ir/decoder.h"
#include "nybble/tensor_info.h"
#include "quant/source_tensor.h"

namespace nybble {

struct ImportSettings {
  // Among the overridden inputs, it asks for an image classifier's features in the place of its logits.
  static constexpr const char* kWithoutHead = "(no head)";

  ConstantFolder folder = nullptr;
  // An input with a default is imported as a constant, so that it can be packed and folded, unless it is named here.
  std::set<std::string> overridden_inputs = {};
  bool has_tables_as_layers = false;  // See TensorCatalog.
  std::optional<AdapterFiles> adapter = {};
  bool wants_prediction_head = false;
};

// A model with a tower for images and one for texts has the second as this companion graph.
constexpr const char* kTextGraph = "text";

struct ImportedModel {
  Graph graph;
  std::vector<TensorInfo> optional_inputs;
  std::optional<DecoderInfo> decoder;  // Of a model that generates text.
  TensorCatalog tensors;
};

// Errors name the model.
ImportedModel import_model(const ModelSource& source, const ImportSettings& settings);

}  // namespace nybble
