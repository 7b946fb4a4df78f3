// Goes through ONNX graphs node by node, and keeps track of their names.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "formats/onnx.h"
#include "import/onnx/survey.h"
#include "ir/control_flow.h"
#include "quant/source_tensor.h"

namespace nybble::onnx {

// Gives its outputs. `node_count` is what `survey` found.
Values import_main_graph(const Model& model, int64_t node_count, Unknowns unknowns, TensorCatalog& tensors,
                         Builder& builder, const std::vector<std::pair<std::string, ValueId>>& inputs);

}  // namespace nybble::onnx
