#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/model_source.h"
#include "generate/sampler.h"
#include "generate/token_rules.h"

namespace nybble::generate {

// As in transformers.
struct BeamSettings {
  enum class Stopping : uint8_t { when_unlikely_to_improve, when_full, when_unable_to_improve };
  static constexpr int64_t kMostBeams = 32;

  int64_t count = 1;
  double length_penalty = 1;  // A text's score is its log-probability over its length to this power.
  Stopping stopping = Stopping::when_unlikely_to_improve;
};

// What a model's generation_config.json, config.json or GGUF keys say about generating.
struct GenerationConfig {
  std::string file_name;  // For messages.
  bool samples = false;
  Sampling sampling = {.temperature = 1};  // The temperature counts only when sampling.
  bool is_window_implied = false;          // The penalty's window goes only with the model's own penalty.
  TokenRules rules;
  // The first outranks the second, which counts the prompt.
  std::optional<int64_t> most_new_tokens;
  std::optional<int64_t> most_length;
  std::vector<std::string> stop_strings;
  std::optional<TokenId> bos;
  std::vector<TokenId> end_tokens;  // Of both files.
  // Of a model with an encoder.
  std::optional<TokenId> decoder_start;
  BeamSettings beams;
  // The settings that ask for a way of choosing tokens that nybble lacks, such as contrastive search.
  std::vector<std::string> other_methods;

  // Refuses a setting that is unknown or not implemented, unless a caller can override it.
  static GenerationConfig load(const ModelSource& source);

  // The caller's choices over the model's. Throws if they leave one of `other_methods` in force.
  Sampling sampling_for(const GenerateOptions& options) const;
  BeamSettings beams_for(const GenerateOptions& options) const;
  std::vector<std::string> stops_for(const GenerateOptions& options) const;
  // The most tokens that the caller or the model allows after a prompt, whatever the context.
  std::optional<int64_t> most_tokens_for(const GenerateOptions& options, int64_t prompt_length) const;
  // The most that they allow in a prompt and its continuation together.
  int64_t longest_text(const GenerateOptions& options, int64_t context) const;
};

// Throws for options that no model could generate with, so that they are reported before one is loaded.
void check_generate_options(const GenerateOptions& options);

}  // namespace nybble::generate
