#include "tasks/embedding_recipe.h"

#include <array>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/gguf.h"
#include "tasks/sentence_files.h"

namespace nybble::tasks {
namespace {

constexpr std::string_view kEmbedRemedy = "Use another model, or compute its vectors with sentence-transformers.";

std::string default_prompt(const ModelSource& source, const Json& whole) {
  const auto name = whole.get_or<std::string>("default_prompt_name", "");
  const std::optional<Json> prompts = whole.find("prompts");
  if (name.empty()) return "";
  // Every model has these two, which are empty unless it says otherwise.
  const bool may_be_absent = name == "query" || name == "document" || tolerates_unknown_settings(source);
  if (!may_be_absent && !(prompts && prompts->has(name)))
    whole.at("default_prompt_name").refuse("the name of one of its prompts");
  return prompts ? prompts->get_or<std::string>(name, "") : "";
}

std::string named_prompt(const ModelSource& source, const std::string& name) {
  const bool is_gguf = source.kind == ModelSource::Kind::gguf;
  const std::optional<Json> whole =
      is_gguf ? std::nullopt : find_json(source.open_config, "config_sentence_transformers.json");
  const std::optional<Json> prompts = whole ? whole->find("prompts") : std::nullopt;
  if (prompts && prompts->has(name)) return prompts->get_or<std::string>(name, "");
  if (whole && (name == "query" || name == "document")) return "";
  std::string names;
  for (const auto& [known, prompt] : prompts ? prompts->members() : std::vector<std::pair<std::string, Json>>())
    names += (names.empty() ? "Name one of these: " : ", ") + printable(known);
  fail("{}: it has no prompt '{}'. {}.", source.name, printable(name),
       names.empty() ? "It has none, so put yours in front of each text" : names);
}

EmbeddingRecipe recipe_from_files(const ModelSource& source) {
  EmbeddingRecipe recipe;
  read_sentence_modules(source, recipe);
  read_sentence_encoder(source, recipe);
  const std::optional<Json> whole = find_json(source.open_config, "config_sentence_transformers.json");
  if (!whole) return recipe;
  recipe.most_dimensions = limit_in(whole->find("truncate_dim"));
  recipe.prompt = default_prompt(source, *whole);
  if (!tolerates_unknown_settings(source)) require_setting(*whole, "model_type", "SentenceTransformer");
  refuse_unread_members(source, *whole, std::array{"_*", "requirements", "similarity_fn_name"});
  return recipe;
}

// Only Ollama's files say whether to normalise. llama.cpp does, and its users expect it.
EmbeddingRecipe recipe_from_gguf(const Gguf& gguf) {
  constexpr Pooling kTypesFromOne[] = {Pooling::mean, Pooling::cls, Pooling::last_token};
  const auto architecture = gguf.get<std::string>("general.architecture");
  EmbeddingRecipe recipe = {.most_tokens = gguf.get_or(architecture + ".context_length", EmbeddingRecipe::kNoLimit)};
  if (gguf.get_or(architecture + ".normalize_embeddings", true)) recipe.stages = {Normalize()};
  const auto type = gguf.get_or<int64_t>(architecture + ".pooling_type", 0);
  if (type < 0 || type > std::ssize(kTypesFromOne)) {
    fail("{}: its pooling type, {}, is not supported. Use a model that pools by mean, CLS or last token.", gguf.name(),
         type == 4 ? "rank" : std::to_string(type));
  }
  if (type != 0) recipe.poolings = {kTypesFromOne[type - 1]};
  return recipe;
}

}  // namespace

void refuse_unread_members(const ModelSource& source, const Json& object, std::span<const char* const> harmless) {
  if (tolerates_unknown_settings(source)) return;
  const auto unread = object.unread([&](std::string_view key) { return matches_any(key, harmless); });
  in_context(object.file_name(), [&] { refuse_settings(unread, "setting", kEmbedRemedy); });
}

void require_setting(const Json& object, std::string_view key, std::string_view value) {
  const auto given = object.get_or(key, std::string(value));
  if (given == value) return;
  fail("{}: '{}' is '{}', but only '{}' is supported. {}", object.file_name(), key, printable(given), value,
       kEmbedRemedy);
}

// A tokenizer with no limit has 1e30, which is no integer.
int64_t limit_in(const std::optional<Json>& value) {
  if (!value || value->as<double>() >= static_cast<double>(EmbeddingRecipe::kNoLimit)) return EmbeddingRecipe::kNoLimit;
  if (value->as<int64_t>() < 1) value->refuse("a number from 1 up");
  return value->as<int64_t>();
}

EmbeddingRecipe EmbeddingRecipe::limits_of(const ModelSource& source) {
  EmbeddingRecipe recipe;
  if (source.kind != ModelSource::Kind::gguf) {
    read_sentence_limits(source, recipe);
    return recipe;
  }
  const Gguf gguf = Gguf::parse(source.description());
  recipe.most_tokens =
      gguf.get_or(gguf.get<std::string>("general.architecture") + ".context_length", recipe.most_tokens);
  return recipe;
}

EmbeddingRecipe EmbeddingRecipe::load(const ModelSource& source, const EmbedOptions& options) {
  EmbeddingRecipe recipe = source.kind == ModelSource::Kind::gguf ? recipe_from_gguf(Gguf::parse(source.description()))
                                                                  : recipe_from_files(source);
  if (options.prompt_name) recipe.prompt = named_prompt(source, *options.prompt_name);
  if (options.pooling) recipe.poolings = {*options.pooling};
  if (options.normalize && !recipe.stages.empty() && std::holds_alternative<Normalize>(recipe.stages.back()))
    recipe.stages.pop_back();
  recipe.normalizes_last = options.normalize.value_or(false);
  return recipe;
}

}  // namespace nybble::tasks
