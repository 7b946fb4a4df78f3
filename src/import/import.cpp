#include "import/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "formats/safetensors.h"
#include "formats/saved_model.h"
#include "formats/text.h"
#include "import/architectures.h"
#include "import/blocks.h"
#include "import/language/coded_modules.h"
#include "import/language/language.h"
#include "import/onnx/graph.h"
#include "import/unread_keys.h"

namespace nybble {
namespace {

// Nothing if config.json does not say what the model is for.
std::optional<bool> generates_text(const Json& config) {
  const auto classes = config.get_or<std::vector<std::string>>("architectures", {});
  if (classes.empty()) return std::nullopt;
  constexpr auto kGenerators = std::to_array<const char*>(
      {"*CausalLM", "*LMHeadModel", "*ForConditionalGeneration", "MarianMTModel", "*EncoderDecoderModel"});
  return std::ranges::any_of(classes, [&](const std::string& name) { return matches_any(name, kGenerators); });
}

std::string_view remedy_for(const Json& config) {
  const std::optional<bool> is_generator = generates_text(config);
  if (!is_generator) return "Choose another model, or, unless it is to generate text, an ONNX export.";
  return *is_generator ? "Choose another model." : kExportRemedy;
}

// Many folders bring a copy of transformers' own class, as Phi-3's do. One of another name is another model.
void refuse_custom_class(const Json& config, std::string family) {
  const std::optional<Json> code = config.find("auto_map");
  if (!code || !code->is_object()) return;
  std::erase_if(family, [](char letter) { return letter == '-' || letter == '_'; });
  for (const std::string& name : config.get_or<std::vector<std::string>>("architectures", {})) {
    const size_t task = std::min({name.find("For"), name.find("LMHead"), name.find("Model")});
    const auto defines_it = [&](const auto& entry) {
      return entry.second.is_string() && entry.second.template as<std::string>().ends_with("." + name);
    };
    if (family.starts_with(lower_case(name.substr(0, task))) || std::ranges::none_of(code->members(), defines_it))
      continue;
    fail("the auto_map of config.json says that it is a '{}', whose Python code nybble cannot run. {}", printable(name),
         remedy_for(config));
  }
}

// transformers applies it without being asked to.
void refuse_adapter(const ModelSource& source) {
  if (!source.open_beside("adapter_config.json")) return;
  fail(
      "{}: it has an adapter beside its weights (adapter_config.json), which is not supported. Merge that with PEFT's "
      "merge_and_unload() and save to a new folder, or for the model alone, copy the folder without that file.",
      source.name);
}

TensorCatalog read_folder_tensors(const ModelSource& source, const Json& config) {
  if (source.saved) return source.saved->read_tensors();
  // A file that the user names outranks the one that config.json does, unless it is only a shard.
  const std::string last_part = std::filesystem::path(source.name).filename().string();
  const bool is_named = last_part.ends_with(".safetensors") && !contains(last_part, "-of-");
  const std::optional<Json> file = is_named ? std::nullopt : config.find("transformers_weights");
  TensorCatalog catalog;
  for (const auto& [name, tensor] :
       file ? read_checkpoint(source.open_beside, *file) : read_checkpoint(source.open_beside))
    catalog.add(escaped_name(name), tensor);
  return catalog;
}

ImportedModel import_resnet(const ModelSource& source, const Json& config, TensorCatalog weights,
                            const ImportSettings& settings) {
  Builder builder(settings.folder);
  in_context(source.name, [&] { build_resnet(builder, config, weights); });
  return {.graph = std::move(builder.graph()), .tensors = std::move(weights)};
}

ImportedModel import_folder(const ModelSource& source, const ImportSettings& settings) {
  const std::optional<Blob> file = source.open_config("config.json");
  if (!file) fail("{}: there is no config.json beside the weights. Download the whole model.", source.name);
  const Json config = Json::parse(*file);
  // timm's folders say "architecture" instead.
  const bool is_timm = !config.find("model_type") && config.find("architecture");
  const auto model_type =
      is_timm ? "timm " + config.get<std::string>("architecture") : config.get<std::string>("model_type");
  const bool is_resnet = model_type == "resnet";
  if (const auto types = language::model_types(); !is_resnet && std::ranges::count(types, model_type) == 0) {
    fail("{}: the architecture '{}' is not supported; from a Hugging Face folder nybble opens resnet, {}. {}",
         source.name, printable(model_type), fmt::join(types, ", "), is_timm ? kExportRemedy : remedy_for(config));
  }
  if (language::check_quantization(config) && is_resnet)
    fail("{}: a ResNet with a quantization_config is not supported. Use the unquantised model with --bits.",
         source.name);
  // A saved model passed the checks of the release that saved it, and must go on opening.
  if (!source.saved) {
    refuse_adapter(source);
    in_context(source.name, [&] { refuse_custom_class(config, model_type); });
  }
  TensorCatalog weights = read_folder_tensors(source, config);
  ImportedModel model = is_resnet ? import_resnet(source, config, std::move(weights), settings)
                                  : language::import_folder(source, model_type, config, std::move(weights), settings);
  if (!source.saved) {
    in_context(source.name, [&] {
      refuse_unread_config(config);
      language::refuse_unread_quantization(config);
    });
  }
  return model;
}

}  // namespace

ImportedModel import_model(const ModelSource& source, const ImportSettings& settings) {
  if (source.kind == ModelSource::Kind::hugging_face) return import_folder(source, settings);
  if (source.kind == ModelSource::Kind::gguf) return language::import_gguf(source, settings);
  std::optional<TensorCatalog> tensors = source.saved ? std::optional(source.saved->read_tensors()) : std::nullopt;
  const onnx::Model model = onnx::read_model(source.description(), source.open_beside);
  return in_context(source.name, [&] { return onnx::import_graph(model, std::move(tensors), settings); });
}

}  // namespace nybble
