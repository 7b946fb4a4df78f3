#include "import/import.h"

#include "base/error.h"
#include "formats/saved_model.h"
#include "import/family_import.h"
#include "import/onnx/graph.h"

namespace nybble {

ImportedModel import_model(const ModelSource& source, const ImportSettings& settings) {
  if (source.kind == ModelSource::Kind::hugging_face) return families::import_folder(source, settings);
  if (source.kind == ModelSource::Kind::gguf) return families::import_gguf(source, settings);
  if (settings.adapter)
    fail("{}: --lora does not apply to ONNX models. Merge the adapter before the export.", source.name);
  std::optional<TensorCatalog> tensors = source.saved ? std::optional(source.saved->read_tensors()) : std::nullopt;
  const onnx::Model model = onnx::read_model(source.description(), source.open_beside);
  return in_context(source.name, [&] { return onnx::import_graph(model, std::move(tensors), settings); });
}

}  // namespace nybble
