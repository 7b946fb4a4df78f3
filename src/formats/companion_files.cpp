#include "formats/companion_files.h"

#include <array>

#include "base/error.h"
#include "formats/json.h"
#include "formats/safetensors.h"

namespace nybble {
namespace {

constexpr auto kSettingsFiles = std::to_array(
    {"config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
     "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja", "modules.json",
     "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"});

}  // namespace

std::map<std::string, Blob> read_companion_files(const ModelSource& source, bool may_take_images) {
  std::map<std::string, Blob> files;
  if (source.kind == ModelSource::Kind::gguf) return files;
  const auto take = [&](const std::string& path) {
    std::optional<Blob> file = source.open_config(path);
    if (file) files.emplace(path, *std::move(file));
    return files.contains(path);
  };
  for (const char* path : kSettingsFiles) take(path);
  if (may_take_images) take("preprocessor_config.json");

  // Only the first of these forms is ever read.
  if (!take("tokenizer.json") && !take("tokenizer.model")) take(take("vocab.json") ? "merges.txt" : "vocab.txt");

  if (!files.contains("modules.json")) return files;
  for (const Json& module : Json::parse(files.at("modules.json")).items()) {
    const auto folder = module.get_or<std::string>("path", "");
    const auto type = module.get<std::string>("type");
    if (folder.empty() || type.ends_with("Transformer")) continue;
    if (!stays_in_folder(folder)) module.at("path").refuse("a folder inside the model's");
    take(folder + "/config.json");
    if (type.ends_with("Dense")) take(fmt::format("{}/{}", folder, kWeightsFile));
  }
  return files;
}

}  // namespace nybble
