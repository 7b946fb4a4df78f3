#include "import/import.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "import/architectures.h"
#include "import/onnx/graph.h"

namespace nybble {
namespace {

struct Architecture {
  std::string_view model_type;
  void (*build)(Builder&, const Json& config, const TensorsByName& weights);
};

constexpr auto kArchitectures = std::to_array<Architecture>({{"resnet", build_resnet}});

ImportedModel import_folder(const ModelSource& source, const ImportSettings& settings) {
  const std::optional<Blob> file = source.open_config("config.json");
  if (!file) fail("{}: there is no config.json beside the weights. Download the whole model.", source.name);
  const Json config = Json::parse(*file);
  // timm's folders say "architecture" instead.
  const auto model_type =
      config.get_or<std::string>("model_type", "timm " + config.get_or<std::string>("architecture", "(unnamed)"));
  const auto* const architecture = std::ranges::find(kArchitectures, model_type, &Architecture::model_type);
  if (architecture == kArchitectures.end()) {
    fail(
        "{}: the architecture '{}' is not supported; from a Hugging Face folder nybble opens 'resnet'. Export the "
        "model to ONNX.",
        source.name, printable(model_type));
  }
  if (config.find("quantization_config")) {
    fail("{}: checkpoints with a quantization_config are not supported. Use the unquantised model with --bits.",
         source.name);
  }
  const TensorsByName weights = read_checkpoint(source.open_beside);
  Builder builder(settings.folder);
  in_context(source.name, [&] { architecture->build(builder, config, weights); });
  return {std::move(builder.graph())};
}

}  // namespace

ImportedModel import_model(const ModelSource& source, const ImportSettings& settings) {
  if (source.kind == ModelSource::Kind::hugging_face) return import_folder(source, settings);
  if (source.kind == ModelSource::Kind::gguf) fail("{}: GGUF models are not supported yet.", source.name);
  const onnx::Model model = onnx::read_model(source.file, source.open_beside);
  return in_context(source.name, [&] { return onnx::import_graph(model, settings); });
}

}  // namespace nybble
