#pragma once

#include <optional>
#include <vector>

#include "formats/model_source.h"
#include "llm/sampler.h"

namespace nybble::llm {

// What a model's generation_config.json and config.json say about generating. A GGUF file has neither.
struct GenerationConfig {
  bool samples = false;
  Sampling sampling = {.temperature = 1};  // The temperature counts only when sampling.
  std::optional<TokenId> bos;
  std::vector<TokenId> end_tokens;  // Of both files.

  static GenerationConfig load(const ModelSource& source);

  // The caller's choices over the model's.
  Sampling sampling_for(const GenerateOptions& options) const;
};

// Throws for options that no model could generate with, so that they are reported before one is loaded.
void check_generate_options(const GenerateOptions& options);

}  // namespace nybble::llm
