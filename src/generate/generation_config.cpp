#include "generate/generation_config.h"

#include <algorithm>

#include "base/error.h"
#include "formats/companion_files.h"
#include "generate/generation_files.h"
#include "generate/logprobs.h"
#include "text/utf8.h"

namespace nybble::generate {
namespace {

bool asks_for_filter(const GenerateOptions& options) {
  return options.top_k.value_or(0) != 0 || options.top_p.value_or(1) != 1 || options.min_p.value_or(0) != 0;
}

bool needs_one_beam(const GenerateOptions& options) {
  return options.temperature.value_or(0) != 0 || asks_for_filter(options) || options.logprobs ||
         options.reasoning_budget || options.presence_penalty != 0 || options.frequency_penalty != 0 ||
         !options.json_schema.empty() || !options.regex.empty();
}

}  // namespace

GenerationConfig GenerationConfig::load(const ModelSource& source) {
  // Files that happen to lie beside a GGUF may be another model's.
  const bool tolerates_unknown = tolerates_unknown_settings(source);
  GenerationConfig config = source.kind == ModelSource::Kind::gguf
                                ? generation_config_in(Gguf::parse(source.description()), tolerates_unknown)
                                : generation_config_in(source.open_config, tolerates_unknown);
  if (tolerates_unknown) {
    config.other_methods.clear();
    config.beams = {};
  }
  in_context(config.file_name, [&] { config.sampling.check(); });
  return config;
}

Sampling GenerationConfig::sampling_for(const GenerateOptions& options) const {
  if (!options.temperature && !options.beams && !asks_for_filter(options)) {
    in_context(file_name, [&] {
      refuse_settings(other_methods, "setting",
                      "To generate without that, give --temperature: 0 takes the likeliest token.");
    });
  }
  Sampling chosen = sampling;
  chosen.temperature = options.temperature.value_or(samples || asks_for_filter(options) ? sampling.temperature : 0);
  chosen.top_k = options.top_k.value_or(sampling.top_k);
  chosen.top_p = options.top_p.value_or(sampling.top_p);
  chosen.min_p = options.min_p.value_or(sampling.min_p);
  chosen.repetition_penalty = options.repetition_penalty.value_or(sampling.repetition_penalty);
  chosen.presence_penalty = options.presence_penalty;
  chosen.frequency_penalty = options.frequency_penalty;
  chosen.logit_bias = options.logit_bias;
  if (options.repetition_penalty && is_window_implied) chosen.penalty_window = 0;
  return chosen;
}

BeamSettings GenerationConfig::beams_for(const GenerateOptions& options) const {
  BeamSettings chosen = beams;
  chosen.count = options.beams.value_or(options.temperature || needs_one_beam(options) ? 1 : beams.count);
  return chosen;
}

std::optional<int64_t> GenerationConfig::most_tokens_for(const GenerateOptions& options, int64_t prompt_length) const {
  if (options.max_tokens) return options.max_tokens;
  if (most_new_tokens || !most_length) return most_new_tokens;
  if (prompt_length >= *most_length) {
    fail("{}: the prompt has {} tokens, but 'max_length' ends a text at {}. Give -n, which outranks that.", file_name,
         prompt_length, *most_length);
  }
  return *most_length - prompt_length;
}

int64_t GenerationConfig::longest_text(const GenerateOptions& options, int64_t context) const {
  return options.max_tokens || most_new_tokens ? context : std::min(context, most_length.value_or(context));
}

std::vector<std::string> GenerationConfig::stops_for(const GenerateOptions& options) const {
  std::vector<std::string> stops = options.ignore_eos ? std::vector<std::string>() : stop_strings;
  stops.insert(stops.end(), options.stop.begin(), options.stop.end());
  return stops;
}

void check_generate_options(const GenerateOptions& options) {
  GenerationConfig().sampling_for(options).check();
  if (options.max_tokens.value_or(0) < 0)
    fail("max_tokens is {}, but must be a number from 0 up. Leave it out for the model's own limit.",
         *options.max_tokens);
  if (options.logprobs.value_or(0) < 0 || options.logprobs > kMostLogprobs)
    fail("logprobs is {}, but must be from 0 to {}. Correct it.", *options.logprobs, kMostLogprobs);
  if (options.beams.value_or(1) < 1 || options.beams > BeamSettings::kMostBeams)
    fail("beams is {}, but must be from 1 to {}. Correct it.", *options.beams, BeamSettings::kMostBeams);
  if (options.beams > 1 && needs_one_beam(options))
    fail(
        "beam search cannot sample, constrain an answer, give logprobs or apply the presence and frequency penalties. "
        "Leave out one or the other.");
  if (options.reasoning_budget.value_or(0) < 0) fail("reasoning_budget must be a number from 0 up. Correct it.");
  if (!options.json_schema.empty() && !options.regex.empty())
    fail("there is both a JSON Schema and a regular expression. Give one.");
  for (const std::string& stop : options.stop) {
    if (stop.empty() || text::valid_utf8_size(stop) != stop.size())
      fail("a stop string is empty or not UTF-8. Correct it, or leave it out.");
  }
}

}  // namespace nybble::generate
