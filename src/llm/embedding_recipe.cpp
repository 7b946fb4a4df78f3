#include "llm/embedding_recipe.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "formats/gguf.h"
#include "formats/json.h"
#include "formats/safetensors.h"

namespace nybble::llm {
namespace {

struct PoolingName {
  Pooling pooling;
  std::string_view name;
  std::string_view flag;  // Older files have one for each, and join the vectors in this table's order.
};

constexpr PoolingName kPoolingNames[] = {
    {Pooling::cls, "cls", "pooling_mode_cls_token"},
    {Pooling::max, "max", "pooling_mode_max_tokens"},
    {Pooling::mean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::mean_sqrt_len, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::last_token, "lasttoken", "pooling_mode_lasttoken"},
};

std::optional<Json> find_json(const ModelSource& source, const std::string& path) {
  const std::optional<Blob> file = source.open_config(path);
  return file ? std::optional(Json::parse(*file)) : std::nullopt;
}

Blob module_file(const ModelSource& source, const Json& module, std::string_view name) {
  const auto folder = module.get<std::string>("path");
  const std::string path = folder.empty() ? std::string(name) : fmt::format("{}/{}", folder, name);
  if (!stays_in_folder(path)) module.at("path").refuse("a folder inside the model's");
  std::optional<Blob> file = source.open_config(path);
  if (!file)
    fail("{}: {} is missing, though modules.json needs it. Download the whole model.", source.name, printable(path));
  return std::move(*file);
}

// "Tanh" of "torch.nn.modules.activation.Tanh". The packages have changed between releases.
std::string class_name(const std::string& qualified) { return qualified.substr(qualified.rfind('.') + 1); }

void read_pooling(const Json& config, EmbeddingRecipe& recipe) {
  recipe.pools_prompt = config.get_or("include_prompt", true);
  if (const std::optional<Json> modes = config.find("pooling_mode")) {
    for (const Json& mode : modes->is_array() ? modes->items() : std::vector{*modes}) {
      const auto* known = std::ranges::find(kPoolingNames, mode.as<std::string>(), &PoolingName::name);
      if (known == std::end(kPoolingNames))
        mode.refuse("cls, max, mean, mean_sqrt_len_tokens, weightedmean or lasttoken");
      recipe.poolings.push_back(known->pooling);
    }
  } else {
    for (const PoolingName& known : kPoolingNames) {
      if (config.get_or(known.flag, false)) recipe.poolings.push_back(known.pooling);
    }
  }
  if (recipe.poolings.empty()) recipe.poolings = {Pooling::mean};
}

Dense read_dense(const ModelSource& source, const Json& module) {
  const Json config = Json::parse(module_file(source, module, "config.json"));
  const std::string activation = class_name(config.get_or<std::string>("activation_function", "Tanh"));
  if (activation != "Tanh" && activation != "Identity") config.at("activation_function").refuse("Tanh or Identity");
  if (config.get_or("use_residual", false)) config.at("use_residual").refuse("false");
  for (const std::string_view key : {"module_input_name", "module_output_name"}) {
    if (config.get_or<std::string>(key, "sentence_embedding") != "sentence_embedding")
      config.at(key).refuse("sentence_embedding");
  }

  const Blob file = module_file(source, module, kWeightsFile);
  const TensorsByName tensors = read_safetensors(file);
  const auto values_of = [&](std::string_view name, const Shape& shape) {
    const auto found = tensors.find(name);
    if (found == tensors.end() || found->second.shape() != shape)
      fail("{}: it has no tensor '{}' of shape {}. Download the model again.", file.name, name, shape_text(shape));
    return to_vector<float>(found->second);
  };
  const auto inputs = config.get<int64_t>("in_features");
  const auto outputs = config.get<int64_t>("out_features");
  if (inputs < 1) config.at("in_features").refuse("a number from 1 up");
  Dense dense = {
      .inputs = inputs, .weights = values_of("linear.weight", {outputs, inputs}), .has_tanh = activation == "Tanh"};
  dense.bias = config.get_or("bias", true) ? values_of("linear.bias", {outputs}) : std::vector<float>(outputs);
  return dense;
}

void read_modules(const ModelSource& source, EmbeddingRecipe& recipe) {
  const std::optional<Json> modules = find_json(source, "modules.json");
  if (!modules) {
    if (const std::optional<Json> pooling = find_json(source, "1_Pooling/config.json")) read_pooling(*pooling, recipe);
    return;
  }
  for (const Json& module : modules->items()) {
    const std::string type = class_name(module.get<std::string>("type"));
    const bool is_pooled = !recipe.poolings.empty();
    if (type == "Pooling" && !is_pooled) {
      read_pooling(Json::parse(module_file(source, module, "config.json")), recipe);
    } else if (type == "Dense" && is_pooled) {
      recipe.stages.emplace_back(read_dense(source, module));
    } else if (type == "Normalize" && is_pooled) {
      recipe.stages.emplace_back(Normalize());
    } else if (type != "Dropout" && (type != "Transformer" || is_pooled)) {
      fail(
          "{}: the module '{}' in modules.json is not supported. Use a model made of Transformer, Pooling, and then "
          "any of Dense and Normalize.",
          source.name, printable(type));
    }
  }
}

// A tokenizer with no limit has 1e30, which is no integer.
void lower_limit(const std::optional<Json>& config, std::string_view key, int64_t& limit) {
  const std::optional<Json> value = config ? config->find(key) : std::nullopt;
  if (!value || value->as<double>() >= static_cast<double>(limit)) return;
  limit = value->as<int64_t>();
  if (limit < 1) value->refuse("a number from 1 up");
}

// RoBERTa and its kin number positions from just after the padding token.
int64_t usable_positions(const std::optional<Json>& config) {
  constexpr std::string_view kOffsetTypes[] = {"camembert", "mpnet", "roberta", "xlm-roberta"};
  int64_t positions = EmbeddingRecipe::kNoLimit;
  lower_limit(config, "max_position_embeddings", positions);
  if (positions == EmbeddingRecipe::kNoLimit) return positions;
  if (std::ranges::count(kOffsetTypes, config->get_or<std::string>("model_type", "")) == 0) return positions;
  return positions - 1 - std::clamp<int64_t>(config->get_or<int64_t>("pad_token_id", 1), 0, positions - 1);
}

EmbeddingRecipe recipe_from_files(const ModelSource& source) {
  EmbeddingRecipe recipe;
  read_modules(source, recipe);
  const std::optional<Json> encoder = find_json(source, "sentence_bert_config.json");
  recipe.lowers_case = encoder && encoder->get_or("do_lower_case", false);
  recipe.most_tokens = usable_positions(find_json(source, "config.json"));
  if (encoder && encoder->find("max_seq_length")) {
    lower_limit(encoder, "max_seq_length", recipe.most_tokens);
  } else {
    lower_limit(find_json(source, "tokenizer_config.json"), "model_max_length", recipe.most_tokens);
  }

  const std::optional<Json> whole = find_json(source, "config_sentence_transformers.json");
  lower_limit(whole, "truncate_dim", recipe.most_dimensions);
  if (const std::optional<Json> name = whole ? whole->find("default_prompt_name") : std::nullopt)
    recipe.prompt = whole->at("prompts").get_or<std::string>(name->as<std::string>(), "");
  return recipe;
}

// The file does not say whether to normalise. llama.cpp does, and its users expect it.
EmbeddingRecipe recipe_from_gguf(const Gguf& gguf) {
  constexpr Pooling kTypesFromOne[] = {Pooling::mean, Pooling::cls, Pooling::last_token};
  const auto architecture = gguf.get<std::string>("general.architecture");
  EmbeddingRecipe recipe = {.most_tokens = gguf.get_or(architecture + ".context_length", EmbeddingRecipe::kNoLimit),
                            .stages = {Normalize()}};
  const auto type = gguf.get_or<int64_t>(architecture + ".pooling_type", 0);
  if (type < 0 || type > std::ssize(kTypesFromOne)) {
    fail("{}: its pooling type, {}, is not supported. Use a model that pools by mean, CLS or last token.", gguf.name(),
         type == 4 ? "rank" : std::to_string(type));
  }
  if (type != 0) recipe.poolings = {kTypesFromOne[type - 1]};
  return recipe;
}

}  // namespace

EmbeddingRecipe EmbeddingRecipe::load(const ModelSource& source, const EmbedOptions& options) {
  EmbeddingRecipe recipe = source.kind == ModelSource::Kind::gguf ? recipe_from_gguf(Gguf::parse(source.description()))
                                                                  : recipe_from_files(source);
  if (options.pooling) recipe.poolings = {*options.pooling};
  if (options.normalize) {
    if (!recipe.stages.empty() && std::holds_alternative<Normalize>(recipe.stages.back())) recipe.stages.pop_back();
    if (*options.normalize) recipe.stages.emplace_back(Normalize());
  }
  return recipe;
}

}  // namespace nybble::llm
