#include "import/family_import.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/safetensors.h"
#include "formats/saved_model.h"
#include "formats/text.h"
#include "import/blocks/tower.h"
#include "import/checkpoint/adapter.h"
#include "import/checkpoint/unread_keys.h"
#include "import/families/families.h"

namespace nybble::families {
namespace {

constexpr Checkpoint::Wording kFolderWording = {"config.json",
                                                "Take config.json and the weights from one revision of one model."};
constexpr Checkpoint::Wording kGgufWording = {"its metadata",
                                              "Convert the model again, or use its Hugging Face folder."};

using FamilyName = std::string_view Family::*;

const Family* find_family(FamilyName kind, std::string_view name) {
  const Family* const found = std::ranges::find(kFamilies, name, kind);
  return found != std::end(kFamilies) && !name.empty() ? found : nullptr;
}

std::string list_families(FamilyName kind) {
  std::set<std::string_view> names;
  for (const Family& family : kFamilies) names.insert(family.*kind);
  names.erase("");
  return fmt::format("{}", fmt::join(names, ", "));
}

// A tower that cannot be built spoils only the prompts that have images.
void add_tower(Net& net, const Tower& tower, FunctionRef<TowerSettings()> read_settings) {
  if (tower.build == nullptr || net.settings.task() != Settings::Task::generate) return;
  try {
    net.add_companion(kVisionGraph, [&] { net.vision = tower.build(net, read_settings()); });
  } catch (const Error& error) {
    net.vision = {error.what()};
  }
}

// Adds its tensors to the model's.
TowerSettings read_projector(const ModelSource& source, const Metadata& model, const Tower& tower,
                             TensorCatalog& tensors) {
  const std::optional<Blob> file = source.open_config(kProjectorFile);
  if (!file) fail("{}", kNoProjector);
  Gguf projector = Gguf::parse(*file);
  const std::string type = projector_type(projector);
  if (type != tower.projector_type)
    fail("{}: its type is '{}', but this model's is '{}'. Use the model's own projector.", file->name, printable(type),
         tower.projector_type);
  if (!source.saved) {
    const TensorCatalog own = in_context(file->name, [&] { return gguf_tensors(projector); });
    for (const auto& [name, tensor] : own.entries()) {
      if (name.starts_with("v.") || name.starts_with("mm.")) tensors.add(*tensor);
    }
  }
  return {model, std::move(projector)};
}

// The names of timm's variants that differ from its ResNet only in what the tensors show.
std::string timm_family(const std::string& architecture) {
  constexpr auto kResNets =
      std::to_array<const char*>({"resnet[0-9][0-9]", "resnet[0-9][0-9][cdst]", "resnet[12][0-9][0-9]",
                                  "resnet[12][0-9][0-9][cds]", "wide_resnet*_2", "resnext*x*[0-9]d"});
  const auto is_like = [&](const char* pattern) { return fnmatch(pattern, architecture.c_str(), 0) == 0; };
  return "timm " + (std::ranges::any_of(kResNets, is_like) ? "resnet" : architecture);
}

void build(const Family& family, Net net, FunctionRef<TowerSettings()> read_tower_settings) {
  if (net.is_gguf || family.is_multimodal) add_tower(net, family.tower, read_tower_settings);
  family.build(net);
  if (!net.model.decoder)
    std::erase_if(net.builder.graph().companions, [](const NamedGraph& graph) { return graph.name == kVisionGraph; });
  net.rotations.refuse_unapplied();
  net.model.graph = std::move(net.builder.graph());
}

// Some errors name their file already.
void naming(const std::string& model, const std::string& file, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(file + ": ")) throw;
    fail("{}: {}", model, error.what());
  }
}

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

// sentence-transformers saves a decoder without the class that generates, whatever config.json says.
bool is_pooled_decoder(const ModelSource& source, const TensorCatalog& tensors) {
  if (!tensors.find("embed_tokens.weight")) return false;
  const std::optional<Json> modules = find_json(source.open_config, "modules.json");
  return modules && std::ranges::any_of(modules->items(), [](const Json& module) {
           return module.get_or<std::string>("type", "").ends_with("Pooling");
         });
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

}  // namespace

ImportedModel import_folder(const ModelSource& source, const ImportSettings& settings) {
  const std::optional<Blob> file = source.open_config("config.json");
  if (!file) fail("{}: there is no config.json beside the weights. Download the whole model.", source.name);
  const Json config = Json::parse(*file);
  // timm's folders say "architecture" instead.
  const bool is_timm =
      config.get_or<std::string>("model_type", "timm_wrapper") == "timm_wrapper" && config.find("architecture");
  const auto model_type =
      is_timm ? timm_family(config.get<std::string>("architecture")) : config.get<std::string>("model_type");
  const Family* family = find_family(&Family::model_type, model_type);
  if (family == nullptr) {
    fail("{}: the architecture '{}' is not supported; from a Hugging Face folder nybble opens {}. {}", source.name,
         printable(model_type), list_families(&Family::model_type), is_timm ? kExportRemedy : remedy_for(config));
  }
  if (check_quantization(config) && !family->takes_coded_modules) {
    fail("{}: a {} with a quantization_config is not supported. Use the unquantised model with --bits.", source.name,
         model_type);
  }
  // A saved model passed the checks of the release that saved it, and must go on opening.
  if (!source.saved) in_context(source.name, [&] { refuse_custom_class(config, model_type); });
  ImportedModel model = {.tensors = read_folder_tensors(source, config)};
  // transformers applies one that lies beside the weights without being asked to.
  if (const auto adapter = settings.adapter ? settings.adapter : find_peft_adapter(source.open_beside, source.name))
    add_adapter(*adapter, "", model.tensors);
  const bool is_embedder = is_pooled_decoder(source, model.tensors);
  naming(source.name, config.file_name(), [&] {
    Checkpoint checkpoint(model.tensors, kFolderWording, find_coded_modules(config, model.tensors));
    const std::unique_ptr<Settings> described = folder_settings(config, checkpoint, is_embedder);
    if (family->is_multimodal) {
      pass_over(config, {"projector_hidden_act", "projector_bias", "projector_use_layernorm",
                         "multimodal_projector_bias", "scale_factor"});
      described->descend("text_config");
    }
    build(*family, Net(model, checkpoint, *described, settings, /*from_gguf=*/false),
          [&] { return TowerSettings(config); });
    if (source.saved) return;
    refuse_unread_config(config);
    refuse_unread_quantization(config);
  });
  return model;
}

ImportedModel import_gguf(const ModelSource& source, const ImportSettings& settings) {
  // From the first part alone, before the others are downloaded.
  const Gguf first = Gguf::parse(source.description());
  const Metadata metadata(first);
  if (first.has("adapter.type")) {
    fail("{}: this is an adapter, not a model. Name its model, and give this file to --lora.", source.name);
  }
  const Family* family = find_family(&Family::gguf_architecture, metadata.architecture());
  if (family == nullptr) {
    fail("{}: the architecture '{}' is not supported. Use a GGUF file of one of these: {}.", source.name,
         printable(metadata.architecture()), list_families(&Family::gguf_architecture));
  }
  const std::optional<Gguf> gguf =
      source.saved ? std::nullopt : std::optional(Gguf::open(source.file, source.open_beside));
  ImportedModel model;
  naming(source.name, source.file.name, [&] {
    model.tensors = gguf ? gguf_tensors(*gguf) : source.saved->read_tensors();
    if (settings.adapter) add_adapter(*settings.adapter, metadata.architecture(), model.tensors);
    Checkpoint checkpoint(model.tensors, kGgufWording, {});
    const std::unique_ptr<Settings> described = gguf_settings(metadata, checkpoint, family->gguf_permutes_heads);
    build(*family, Net(model, checkpoint, *described, settings, /*from_gguf=*/true, Rotations::of(first)),
          [&] { return read_projector(source, metadata, family->tower, model.tensors); });
    if (!source.saved) refuse_unread_metadata(first);
  });
  return model;
}

}  // namespace nybble::families
