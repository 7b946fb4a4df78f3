#include "llm/generation_config.h"

#include <limits>

#include "base/error.h"
#include "formats/json.h"
#include "text/utf8.h"

namespace nybble::llm {
namespace {

// What transformers samples with when the file does not say.
constexpr int64_t kUsualTopK = 50;

// One id or a list. Some files write -1 for none.
std::vector<TokenId> token_ids_at(const Json& config, std::string_view key) {
  const std::optional<Json> value = config.find(key);
  if (!value) return {};
  std::vector<TokenId> ids;
  for (const Json& item : value->is_array() ? value->items() : std::vector{*value}) {
    const auto id = item.as<int64_t>();
    if (id > std::numeric_limits<TokenId>::max()) item.refuse("a token id");
    if (id >= 0) ids.push_back(static_cast<TokenId>(id));
  }
  return ids;
}

void read_special_tokens(const Json& config, GenerationConfig& result) {
  for (const TokenId id : token_ids_at(config, "eos_token_id")) result.end_tokens.push_back(id);
  if (const std::vector<TokenId> ids = token_ids_at(config, "bos_token_id"); !ids.empty()) result.bos = ids.front();
}

void read_sampling(const Json& config, GenerationConfig& result) {
  result.samples = config.get_or("do_sample", false);
  // A null turns top-k off, unlike an absent key.
  const int64_t default_top_k = result.samples && !config.has("top_k") ? kUsualTopK : 0;
  result.sampling = {.temperature = config.get_or("temperature", 1.0),
                     .top_k = std::max<int64_t>(0, config.get_or<int64_t>("top_k", default_top_k)),
                     .top_p = config.get_or("top_p", 1.0),
                     .min_p = config.get_or("min_p", 0.0),
                     .repetition_penalty = config.get_or("repetition_penalty", 1.0)};
}

}  // namespace

GenerationConfig GenerationConfig::load(const ModelSource& source) {
  GenerationConfig result;
  // Files that happen to lie beside a GGUF may be another model's.
  if (source.kind == ModelSource::Kind::gguf) return result;
  if (const std::optional<Blob> file = source.open_config("config.json")) {
    const Json config = Json::parse(*file);
    if (const std::optional<Json> text_config = config.find("text_config")) read_special_tokens(*text_config, result);
    read_special_tokens(config, result);
  }
  if (const std::optional<Blob> file = source.open_config("generation_config.json")) {
    const Json config = Json::parse(*file);
    read_special_tokens(config, result);
    read_sampling(config, result);
    in_context(file->name, [&] { result.sampling.check(); });
  }
  return result;
}

Sampling GenerationConfig::sampling_for(const GenerateOptions& options) const {
  const bool asks_for_filter =
      options.top_k.value_or(0) != 0 || options.top_p.value_or(1) != 1 || options.min_p.value_or(0) != 0;
  return {.temperature = options.temperature.value_or(samples || asks_for_filter ? sampling.temperature : 0),
          .top_k = options.top_k.value_or(sampling.top_k),
          .top_p = options.top_p.value_or(sampling.top_p),
          .min_p = options.min_p.value_or(sampling.min_p),
          .repetition_penalty = options.repetition_penalty.value_or(sampling.repetition_penalty)};
}

void check_generate_options(const GenerateOptions& options) {
  GenerationConfig().sampling_for(options).check();
  if (options.max_tokens.value_or(0) < 0)
    fail("max_tokens is {}, but must be a number from 0 up. Leave it out for no limit.", *options.max_tokens);
  for (const std::string& stop : options.stop) {
    if (stop.empty() || text::valid_utf8_size(stop) != stop.size())
      fail("a stop string is empty or not UTF-8. Correct it, or leave it out.");
  }
}

}  // namespace nybble::llm
