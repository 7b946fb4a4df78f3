#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/companion_files.h"
#include "tasks/sentence_files.h"

namespace nybble::tasks {
namespace {

// How PyTorch loads and runs the weights, and what counts only for a query or a document that is named as such.
constexpr std::array kHarmlessEncoderKeys = {"backend", "unpad_inputs", "query_length", "document_length",
                                             "query_expansion"};
constexpr std::array kHarmlessLoadingKeys = {"trust_remote_code", "*dtype",          "*attn_implementation",
                                             "add_pooling_layer", "use_safetensors", "low_cpu_mem_usage",
                                             "device_map",        "use_cache",       "*dropout*"};
// Nothing is padded, and a text that is cut is reported.
constexpr std::array kHarmlessTokenizerKeys = {"trust_remote_code", "use_fast",       "pad*",
                                               "truncation",        "return_tensors", "clean_up_tokenization_spaces"};

std::optional<Json> member_at(const std::optional<Json>& object, std::string_view key) {
  return object ? object->find(key) : std::nullopt;
}

std::optional<Json> first_present(std::initializer_list<std::optional<Json>> values) {
  for (const std::optional<Json>& value : values) {
    if (value) return value;
  }
  return std::nullopt;
}

std::optional<Json> encoder_settings(const ModelSource& source) {
  for (const char* path : sentence_encoder_files(source.open_config("modules.json").has_value())) {
    std::optional<Json> settings = find_json(source.open_config, path);
    if (settings && !settings->members().empty()) return settings;
  }
  return std::nullopt;
}

// RoBERTa and its kin number positions from just after the padding token.
int64_t usable_positions(const std::optional<Json>& config) {
  constexpr std::array kOffsetTypes = {"camembert", "data2vec-text", "longformer", "mpnet", "roberta*", "xlm-roberta*"};
  if (const std::optional<Json> tower = member_at(config, "text_config")) return usable_positions(tower);
  const std::optional<Json> stated = member_at(config, "max_position_embeddings");
  // XLNet writes -1 for no limit.
  if (!stated || stated->as<double>() == -1) return EmbeddingRecipe::kNoLimit;
  const int64_t positions = limit_in(stated);
  if (!matches_any(config->get_or<std::string>("model_type", ""), kOffsetTypes)) return positions;
  return positions - 1 - std::clamp<int64_t>(config->get_or<int64_t>("pad_token_id", 1), 0, positions - 1);
}

// Only the token states of a plain text are supported.
void check_task(const ModelSource& source, const Json& encoder) {
  require_setting(encoder, "transformer_task", "feature-extraction");
  require_setting(encoder, "module_output_name", "token_embeddings");
  if (const std::optional<Json> modalities = encoder.find("modality_config")) {
    require_setting(modalities->at("text"), "method", "forward");
    require_setting(modalities->at("text"), "method_output_name", "last_hidden_state");
    refuse_unread_members(source, *modalities, std::array{"image*", "audio*", "video*"});
  }
  for (const char* key : {"model_args", "model_kwargs", "config_args", "config_kwargs"}) {
    if (const std::optional<Json> loading = encoder.find(key))
      refuse_unread_members(source, *loading, kHarmlessLoadingKeys);
  }
}

// The files that say how a text reaches the encoder, and the places in them.
struct EncoderFiles {
  explicit EncoderFiles(const ModelSource& source)
      : encoder(encoder_settings(source)), tokenizer(find_json(source.open_config, "tokenizer_config.json")) {}

  std::optional<Json> encoder;
  std::optional<Json> tokenizer;
  // Arguments for making the tokenizer, which outrank its own file, and for each call of it.
  std::optional<Json> making =
      first_present({member_at(encoder, "tokenizer_args"), member_at(encoder, "processor_kwargs")});
  std::optional<Json> calls = member_at(encoder, "processing_kwargs");
  std::optional<Json> text_calls = member_at(calls, "text");
  std::optional<Json> all_calls = member_at(calls, "common");
};

void read_limits(const ModelSource& source, const EncoderFiles& files, EmbeddingRecipe& recipe) {
  const auto& [encoder, tokenizer, making, calls, text_calls, all_calls] = files;
  const std::optional<Json> limit =
      first_present({member_at(all_calls, "max_length"), member_at(text_calls, "max_length"),
                     member_at(making, "model_max_length"), member_at(encoder, "max_seq_length"),
                     member_at(tokenizer, "model_max_length"), member_at(tokenizer, "max_len")});
  recipe.most_tokens = std::min(limit_in(limit), usable_positions(find_json(source.open_config, "config.json")));

  if (const auto side =
          first_present({member_at(making, "truncation_side"), member_at(tokenizer, "truncation_side")})) {
    if (side->as<std::string>() != "left" && side->as<std::string>() != "right") side->refuse("left or right");
    recipe.truncates_left = side->as<std::string>() == "left";
  }
  if (encoder) recipe.lowers_case = encoder->get_or("do_lower_case", false);
}

}  // namespace

void read_sentence_limits(const ModelSource& source, EmbeddingRecipe& recipe) {
  read_limits(source, EncoderFiles(source), recipe);
}

void read_sentence_encoder(const ModelSource& source, EmbeddingRecipe& recipe) {
  const EncoderFiles files(source);
  read_limits(source, files, recipe);
  const auto& [encoder, tokenizer, making, calls, text_calls, all_calls] = files;
  if (!encoder || tolerates_unknown_settings(source)) return;
  check_task(source, *encoder);
  // The tokenizer is made from its own files, so an argument about case must agree with them.
  const std::optional<Json> lowers =
      making && making->has("do_lower_case") ? member_at(tokenizer, "do_lower_case") : std::nullopt;
  if (lowers && making->get_or("do_lower_case", lowers->as<bool>()) != lowers->as<bool>())
    making->at("do_lower_case").refuse("the same as in tokenizer_config.json");
  for (const std::optional<Json>& arguments : {making, text_calls, all_calls}) {
    if (arguments) refuse_unread_members(source, *arguments, kHarmlessTokenizerKeys);
  }
  if (calls) refuse_unread_members(source, *calls, std::array{"image", "audio", "video", "chat_template"});
  refuse_unread_members(source, *encoder, kHarmlessEncoderKeys);
}

}  // namespace nybble::tasks
