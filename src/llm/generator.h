#pragma once

#include <span>
#include <vector>

#include "llm/text_model.h"
#include "runtime/decoder.h"

namespace nybble::llm {

// Generates from one prompt after another, and reads only what a prompt does not share with the text before it.
// For one thread at a time. It stays usable after an error, and after a callback has thrown.
class Generator {
 public:
  explicit Generator(TextModel model);

  // An empty prompt starts from BOS.
  Generation generate(Prompt prompt, const GenerateOptions& options);

  // How many of these tokens, from the first on, are in the cache.
  int64_t cached_prefix(std::span<const TokenId> tokens) const;

 private:
  void complete_and_check(std::vector<TokenId>& prompt) const;
  std::vector<std::string> stops_for(const GenerateOptions& options) const;
  std::vector<TokenId> end_tokens_for(const GenerateOptions& options) const;
  TokenId choose_token(Sampler& sampler, const TextSoFar& text);

  TextModel text_model_;
  runtime::Decoder decoder_;
  runtime::Sequence sequence_;
  std::vector<float> logits_;
};

}  // namespace nybble::llm
