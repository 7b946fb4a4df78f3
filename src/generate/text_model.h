#pragma once

#include <functional>
#include <memory>

#include "generate/generation_config.h"
#include "generate/prompter.h"
#include "runtime/model.h"

namespace nybble::generate {

// All that a language model has but its weights. Read it first: then a fault in it costs no download, and the memory
// that parsing a tokenizer takes is free again before the weights need it.
struct TextSetup {
  explicit TextSetup(const ModelSource& source);

  std::shared_ptr<const Prompter> prompter;
  GenerationConfig config;  // With the tokenizer's own BOS and end tokens.
};

// A model that generates text. It never changes, and copies share it.
struct TextModel : TextSetup {
  using OpenModel = std::function<ModelSource(const std::string& name)>;

  // Throws if the model does not generate text. It loads the draft model, if the options name one.
  TextModel(TextSetup setup, std::shared_ptr<const runtime::Model> compiled, const OpenModel& open_draft);

  // With the KV cache of one text.
  int64_t draft_bytes() const;

  std::shared_ptr<const runtime::Model> model;
  std::shared_ptr<const runtime::Model> draft;  // Optional.
  int64_t memory_limit;                         // The options', unless other models share that.
};

}  // namespace nybble::generate
