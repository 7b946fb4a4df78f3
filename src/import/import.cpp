#include "import/import.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "formats/safetensors.h"
#include "formats/saved_model.h"
#include "import/architectures.h"
#include "import/language/coded_modules.h"
#include "import/language/language.h"
#include "import/onnx/graph.h"

namespace nybble {
namespace {

ImportedModel import_folder(const ModelSource& source, const ImportSettings& settings) {
  const std::optional<Blob> file = source.open_config("config.json");
  if (!file) fail("{}: there is no config.json beside the weights. Download the whole model.", source.name);
  const Json config = Json::parse(*file);
  // timm's folders say "architecture" instead.
  const bool is_timm = !config.find("model_type") && config.find("architecture");
  const auto model_type =
      is_timm ? "timm " + config.get<std::string>("architecture") : config.get<std::string>("model_type");
  if (const auto types = language::model_types();
      model_type != "resnet" && std::ranges::count(types, model_type) == 0) {
    fail(
        "{}: the architecture '{}' is not supported; from a Hugging Face folder nybble opens resnet, {}. Export the "
        "model to ONNX.",
        source.name, printable(model_type), fmt::join(types, ", "));
  }
  if (language::check_quantization(config) && model_type == "resnet")
    fail("{}: a ResNet with a quantization_config is not supported. Use the unquantised model with --bits.",
         source.name);
  if (model_type != "resnet") return language::import_folder(source, model_type, config, settings);
  TensorCatalog weights = read_folder_tensors(source);
  Builder builder(settings.folder);
  in_context(source.name, [&] { build_resnet(builder, config, weights); });
  return {.graph = std::move(builder.graph()), .tensors = std::move(weights)};
}

}  // namespace

TensorCatalog read_folder_tensors(const ModelSource& source) {
  if (source.saved) return source.saved->read_tensors();
  TensorCatalog catalog;
  for (const auto& [name, tensor] : read_checkpoint(source.open_beside)) catalog.add(escaped_name(name), tensor);
  return catalog;
}

ImportedModel import_model(const ModelSource& source, const ImportSettings& settings) {
  if (source.kind == ModelSource::Kind::hugging_face) return import_folder(source, settings);
  if (source.kind == ModelSource::Kind::gguf) return language::import_gguf(source, settings);
  std::optional<TensorCatalog> tensors = source.saved ? std::optional(source.saved->read_tensors()) : std::nullopt;
  const onnx::Model model = onnx::read_model(source.description(), source.open_beside);
  return in_context(source.name, [&] { return onnx::import_graph(model, std::move(tensors), settings); });
}

}  // namespace nybble
