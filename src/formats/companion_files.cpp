#include "formats/companion_files.h"

#include <array>

#include "base/error.h"
#include "base/output_guard.h"
#include "formats/safetensors.h"

namespace nybble {
namespace {

constexpr auto kSettingsFiles = std::to_array(
    {"config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
     "chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja", "modules.json",
     "1_Pooling/config.json", "config_sentence_transformers.json"});
constexpr std::string_view kNoOptions = "{}";

}  // namespace

std::span<const char* const> sentence_encoder_files(bool has_modules) {
  static constexpr auto kNames =
      std::to_array({"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_distilbert_config.json",
                     "sentence_camembert_config.json", "sentence_albert_config.json",
                     "sentence_xlm-roberta_config.json", "sentence_xlnet_config.json"});
  return std::span(kNames).first(has_modules ? kNames.size() : 1);
}

std::map<std::string, Blob> read_companion_files(const ModelSource& source, bool may_take_media) {
  std::map<std::string, Blob> files = {{kSavedOptionsFile, {kSavedOptionsFile, std::as_bytes(std::span(kNoOptions))}}};
  if (source.kind == ModelSource::Kind::gguf) return files;
  const auto take = [&](const std::string& path) {
    std::optional<Blob> file = source.open_config(path);
    if (file) files[path] = *std::move(file);
    return files.contains(path);
  };
  for (const char* path : kSettingsFiles) take(path);
  if (may_take_media) {
    for (const char* path : {"preprocessor_config.json", "processor_config.json", kSavedOptionsFile}) take(path);
  }
  for (const char* path : sentence_encoder_files(files.contains("modules.json"))) take(path);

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

CompanionAnswers look_for_companion_files(const ModelSource& source) {
  CompanionAnswers answers;
  ModelSource noting = source;
  noting.open_config = [&](const std::string& path) { return answers[path] = source.open_config(path); };
  try {
    if (source.saved) noting.open_config(kSavedOptionsFile);
    read_companion_files(noting, /*may_take_media=*/true);
  } catch (const OutputGuard::Refusal&) {
    throw;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
  return answers;
}

bool tolerates_unknown_settings(const ModelSource& source) {
  return source.saved && !source.open_config(kSavedOptionsFile);
}

std::optional<Json> find_json(const FileOpener& open, const std::string& path) {
  const std::optional<Blob> file = open(path);
  return file ? std::optional(Json::parse(*file)) : std::nullopt;
}

}  // namespace nybble
