#include <algorithm>
#include <array>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "formats/companion_files.h"
#include "formats/safetensors.h"
#include "tasks/sentence_files.h"

namespace nybble::tasks {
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

std::string module_path(const Json& module, std::string_view name) {
  const auto folder = module.get<std::string>("path");
  std::string path = folder.empty() ? std::string(name) : fmt::format("{}/{}", folder, name);
  if (!stays_in_folder(path)) module.at("path").refuse("a folder inside the model's");
  return path;
}

Blob module_file(const ModelSource& source, const Json& module, std::string_view name) {
  const std::string path = module_path(module, name);
  if (std::optional<Blob> file = source.open_config(path)) return *std::move(file);
  fail("{}: {} is missing, though modules.json needs it. {}", source.name, printable(path),
       name == kWeightsFile
           ? "If there is a pytorch_model.bin instead, save the model again with sentence-transformers."
           : "Download the whole model.");
}

// "Tanh" of "torch.nn.modules.activation.Tanh". The packages have changed between releases.
std::string class_name(const std::string& qualified) { return qualified.substr(qualified.rfind('.') + 1); }

void read_pooling(const ModelSource& source, const Json& config, EmbeddingRecipe& recipe) {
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
  // A flag is outranked by the mode.
  const bool has_mode = config.has("pooling_mode");
  refuse_unread_members(source, config, std::array{"*embedding_dimension", has_mode ? "pooling_mode_*" : ""});
}

// A module may be told to work on the tokens' vectors instead, or to put its result aside.
void require_pooled_vector(const Json& config) {
  require_setting(config, "module_input_name", "sentence_embedding");
  require_setting(config, "module_output_name", "sentence_embedding");
}

Normalize read_normalize(const ModelSource& source, const Json& module) {
  if (module.get_or<std::string>("path", "").empty() || tolerates_unknown_settings(source)) return {};
  if (const std::optional<Json> config = find_json(source.open_config, module_path(module, "config.json"))) {
    require_pooled_vector(*config);
    refuse_unread_members(source, *config, {});
  }
  return {};
}

std::vector<float> identity_matrix(int64_t size) {
  std::vector<float> matrix(size * size);
  for (int64_t i = 0; i < size; ++i) matrix[i * size + i] = 1;
  return matrix;
}

Dense read_dense(const ModelSource& source, const Json& module) {
  const Json config = Json::parse(module_file(source, module, "config.json"));
  const std::string activation = class_name(config.get_or<std::string>("activation_function", "Tanh"));
  if (activation != "Tanh" && activation != "Identity") {
    fail("{}: the activation '{}' is not supported. Use a model whose Dense modules have Tanh or Identity.",
         config.file_name(), printable(activation));
  }
  require_pooled_vector(config);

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
  if (config.get_or("use_residual", false))
    dense.residual = inputs == outputs ? identity_matrix(inputs) : values_of("residual.weight", {outputs, inputs});
  refuse_unread_members(source, config, {});
  return dense;
}

[[noreturn]] void refuse_module(const ModelSource& source, const std::string& qualified) {
  fail(
      "{}: the module '{}' ({}) in modules.json is not supported. Use a model made of sentence-transformers' own "
      "Transformer, Pooling, and then any of Dense and Normalize.",
      source.name, printable(class_name(qualified)), printable(qualified));
}

}  // namespace

void read_sentence_modules(const ModelSource& source, EmbeddingRecipe& recipe) {
  const std::optional<Json> modules = find_json(source.open_config, "modules.json");
  if (!modules) {
    if (const std::optional<Json> pooling = find_json(source.open_config, "1_Pooling/config.json"))
      read_pooling(source, *pooling, recipe);
    return;
  }
  for (const Json& module : modules->items()) {
    const auto qualified = module.get<std::string>("type");
    const std::string type = class_name(qualified);
    // A class from another package is the model's own code, whatever it is called.
    if (type != qualified && !qualified.starts_with("sentence_transformers.") && !tolerates_unknown_settings(source))
      refuse_module(source, qualified);
    const bool is_pooled = !recipe.poolings.empty();
    if (type == "Pooling" && !is_pooled) {
      read_pooling(source, Json::parse(module_file(source, module, "config.json")), recipe);
    } else if (type == "Dense" && is_pooled) {
      recipe.stages.emplace_back(read_dense(source, module));
    } else if (type == "Normalize" && is_pooled) {
      recipe.stages.emplace_back(read_normalize(source, module));
    } else if (type != "Dropout" && (type != "Transformer" || is_pooled)) {
      refuse_module(source, qualified);
    }
  }
}

}  // namespace nybble::tasks
