#pragma once

#include "formats/onnx.h"
#include "import/import.h"

namespace nybble::onnx {

// `saved` has the tensors of a saved model, which take the place of the graph's own. It is absent for an ONNX file.
ImportedModel import_graph(const Model& model, std::optional<TensorCatalog> saved, const ImportSettings& settings);

}  // namespace nybble::onnx
