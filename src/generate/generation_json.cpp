#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "formats/companion_files.h"
#include "generate/generation_files.h"

namespace nybble::generate {
namespace {

// What transformers uses when the file does not say.
constexpr int64_t kUsualTopK = 50;
constexpr int64_t kUsualMaxLength = 20;

constexpr std::array kHarmlessGenerationKeys = {
    // Provenance, and the ids of tokens that only padding or another kind of model needs.
    "_*", "*_version", "model_type", "model_name*", "*comment*", "*_token", "*_token_id", "*_token_ids",
    // Speed and memory. Tokens that an assistant drafts are checked, and so change nothing.
    "*cache*", "*compile*", "*attn_*", "*flash_attention*", "*dtype", "low_memory", "prefill_chunk_size",
    "continuous_batching_config", "*assistant*", "target_lookbehind", "prompt_lookup_num_tokens",
    "max_matching_ngram_size", "use_mtp", "speculation_type", "*logits_to_keep", "trust_remote_code",
    // What else a call returns.
    "output_*", "return_*", "num_return_sequences",
    // These leave the choice of a token as it is, or count only in beam search.
    "renormalize_logits", "remove_invalid_values", "num_beam_groups", "diversity_penalty",
    // Whisper's, which its transcriber reads or has no use for.
    "alignment_heads", "is_multilingual", "lang_to_id", "task_to_id", "language", "task", "max_initial_timestamp_index",
    // Meant for other programs: transformers passes over them too.
    "chat_format", "max_window_size", "presence_penalty", "frequency_penalty", "seed", "max_tokens", "stream",
    "skip_special_tokens", "ignore_eos", "bucket_*", "limit_hpu_graphs", "reduce_recompile", "trim_logits"};

std::vector<Json> one_or_list(const Json& config, std::string_view key) {
  const std::optional<Json> value = config.find(key);
  if (!value) return {};
  return value->is_array() ? value->items() : std::vector{*value};
}

// Some files write -1 for none.
std::vector<TokenId> token_ids_at(const Json& config, std::string_view key) {
  std::vector<TokenId> ids;
  for (const Json& item : one_or_list(config, key)) {
    const auto id = item.as<int64_t>();
    if (id > std::numeric_limits<TokenId>::max()) item.refuse("a token id");
    if (id >= 0) ids.push_back(static_cast<TokenId>(id));
  }
  return ids;
}

std::vector<TokenId> token_sequence(const Json& list) {
  const auto ids = list.as<std::vector<int64_t>>();
  const auto is_token = [](int64_t id) { return id >= 0 && id <= std::numeric_limits<TokenId>::max(); };
  if (ids.empty() || !std::ranges::all_of(ids, is_token)) list.refuse("a list of one or more token ids");
  return {ids.begin(), ids.end()};
}

std::optional<int64_t> count_at(const Json& config, std::string_view key) {
  const std::optional<Json> value = config.find(key);
  if (!value) return std::nullopt;
  if (value->as<int64_t>() < 0) value->refuse("a number from 0 up");
  return value->as<int64_t>();
}

std::pair<Json, double> pair_with_number(const Json& value, std::string_view expected) {
  const std::vector<Json> items = value.items();
  if (items.size() != 2 || !(items[1].as<double>() <= std::numeric_limits<float>::max())) value.refuse(expected);
  return {items[0], items[1].as<double>()};
}

void read_special_tokens(const Json& config, GenerationConfig& result) {
  for (const TokenId id : token_ids_at(config, "eos_token_id")) {
    if (std::ranges::count(result.end_tokens, id) == 0) result.end_tokens.push_back(id);
  }
  if (const std::vector<TokenId> ids = token_ids_at(config, "bos_token_id"); !ids.empty()) result.bos = ids.front();
  if (const std::vector<TokenId> ids = token_ids_at(config, "decoder_start_token_id"); !ids.empty())
    result.decoder_start = ids.front();
}

void read_sampling(const Json& config, GenerationConfig& result) {
  // Outside this range, transformers leaves the filter out.
  const auto fraction_or = [&](std::string_view key, double off) {
    const double value = config.get_or(key, off);
    return value > 0 && value < 1 ? value : off;
  };
  result.samples = config.get_or("do_sample", false);
  // A null turns top-k off, unlike an absent key.
  const int64_t default_top_k = result.samples && !config.has("top_k") ? kUsualTopK : 0;
  result.sampling = {.temperature = config.get_or("temperature", 1.0),
                     .top_k = std::max<int64_t>(0, config.get_or<int64_t>("top_k", default_top_k)),
                     .top_p = config.get_or("top_p", 1.0),
                     .min_p = config.get_or("min_p", 0.0),
                     .repetition_penalty = config.get_or("repetition_penalty", 1.0),
                     .typical_p = fraction_or("typical_p", 1),
                     .epsilon_cutoff = fraction_or("epsilon_cutoff", 0),
                     .eta_cutoff = fraction_or("eta_cutoff", 0)};
}

TokenRules read_token_rules(const Json& config) {
  TokenRules rules = {.unrepeated_ngram = config.get_or<int64_t>("no_repeat_ngram_size", 0),
                      .least_new_tokens = count_at(config, "min_new_tokens"),
                      .least_length = config.get_or<int64_t>("min_length", 0)};
  for (const Json& entry : one_or_list(config, "sequence_bias")) {
    const auto [tokens, bias] = pair_with_number(entry, "a list of token ids, and a number");
    rules.biases[token_sequence(tokens)] = static_cast<float>(bias);
  }
  for (const Json& tokens : one_or_list(config, "bad_words_ids"))
    rules.banned_sequences.push_back(token_sequence(tokens));
  rules.forced_second = token_ids_at(config, "forced_bos_token_id");
  rules.forced_last = token_ids_at(config, "forced_eos_token_id");
  if (const std::optional<Json> boost = config.find("exponential_decay_length_penalty")) {
    const auto [start, factor] = pair_with_number(*boost, "a length and a factor");
    if (start.as<int64_t>() < 0 || factor <= 0) boost->refuse("a length and a factor above 0");
    rules.end_boost_start = start.as<int64_t>();
    rules.end_boost = factor;
  }
  rules.suppressed = token_ids_at(config, "suppress_tokens");
  rules.suppressed_first = token_ids_at(config, "begin_suppress_tokens");
  return rules;
}

void read_endings(const Json& config, GenerationConfig& result) {
  result.most_new_tokens = count_at(config, "max_new_tokens");
  result.most_length = count_at(config, "max_length");
  for (const Json& stop : one_or_list(config, "stop_strings")) {
    if (!stop.as<std::string>().empty()) result.stop_strings.push_back(stop.as<std::string>());
  }
}

BeamSettings read_beams(const Json& config) {
  using Stopping = BeamSettings::Stopping;
  BeamSettings beams = {std::max<int64_t>(config.get_or<int64_t>("num_beams", 1), 1),
                        config.get_or("length_penalty", 1.0)};
  if (beams.count > BeamSettings::kMostBeams)
    config.at("num_beams").refuse(fmt::format("at most {}", BeamSettings::kMostBeams));
  if (const std::optional<Json> early = config.find("early_stopping"); early && !early->is_off())
    beams.stopping = early->is_string() ? Stopping::when_unable_to_improve : Stopping::when_full;
  return beams;
}

std::vector<std::string> other_methods_in(const Json& config, bool samples) {
  std::vector<std::string> names;
  if (config.get_or<int64_t>("num_beams", 1) > 1 && (samples || config.get_or<int64_t>("num_beam_groups", 1) > 1))
    names.emplace_back("num_beams");
  if (config.get_or("penalty_alpha", 0.0) > 0 && !samples && config.get_or("top_k", kUsualTopK) > 1)
    names.emplace_back("penalty_alpha");
  if (config.find("top_h") && samples) names.emplace_back("top_h");
  if (config.find("dola_layers")) names.emplace_back("dola_layers");
  return names;
}

// The settings that transformers follows and nybble cannot, unless they have the value that does nothing.
std::vector<std::string> missing_rules_in(const Json& config) {
  std::vector<std::string> names;
  for (const char* key : {"guidance_scale", "encoder_repetition_penalty"}) {
    if (config.get_or(key, 1.0) != 1) names.emplace_back(key);
  }
  if (config.get_or<int64_t>("encoder_no_repeat_ngram_size", 0) > 0) names.emplace_back("encoder_no_repeat_ngram_size");
  for (const char* key : {"token_healing", "force_bos_token_to_be_generated"}) {
    if (config.get_or(key, false)) names.emplace_back(key);
  }
  for (const char* key : {"constraints", "force_words_ids", "forced_decoder_ids", "max_time", "watermarking_config"}) {
    if (!one_or_list(config, key).empty()) names.emplace_back(key);
  }
  return names;
}

// Gives the names of the rules that it cannot follow.
std::vector<std::string> read_generation_keys(const Json& config, GenerationConfig& result) {
  result.file_name = config.file_name();
  read_sampling(config, result);
  result.rules = read_token_rules(config);
  read_endings(config, result);
  result.beams = read_beams(config);
  result.other_methods = other_methods_in(config, result.samples);
  return missing_rules_in(config);
}

}  // namespace

GenerationConfig generation_config_in(const FileOpener& open_config, bool tolerates_unknown) {
  GenerationConfig result;
  const std::optional<Json> model = find_json(open_config, "config.json");
  if (model) {
    if (const std::optional<Json> text_config = model->find("text_config")) read_special_tokens(*text_config, result);
    read_special_tokens(*model, result);
  }

  std::vector<std::string> refused;
  if (const std::optional<Json> config = find_json(open_config, "generation_config.json")) {
    read_special_tokens(*config, result);
    refused = read_generation_keys(*config, result);
    const auto unread = config->unread([](std::string_view key) { return matches_any(key, kHarmlessGenerationKeys); });
    refused.insert(refused.end(), unread.begin(), unread.end());
  } else if (model) {
    refused = read_generation_keys(*model, result);
    // Old releases wrote all their defaults into this file.
    if (result.most_length == kUsualMaxLength) result.most_length.reset();
  }
  const std::string type = model ? model->get_or<std::string>("model_type", "") : "";
  if (type == "whisper") std::erase(refused, "forced_decoder_ids");
  const bool has_encoder = matches_any(type, std::array{"bart", "mt5", "t5", "whisper"});
  result.decoder_start =
      has_encoder ? std::optional(result.decoder_start.value_or(type == "bart" ? 2 : 0)) : std::nullopt;
  if (tolerates_unknown) return result;
  in_context(result.file_name, [&] {
    refuse_settings(refused, "setting", "To generate without that, remove it from this file in a copy of the model.");
  });
  return result;
}

}  // namespace nybble::generate
