#pragma once

#include "formats/onnx.h"
#include "import/import.h"

namespace nybble::onnx {

ImportedModel import_graph(const Model& model, const ImportSettings& settings);

}  // namespace nybble::onnx
