#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/generation.h"

namespace nybble {

class Model;

namespace generate {
class Prompter;
}

struct ChatPrompt {
  std::string text;
  /// These may differ from encode(text, false): a special token's spelling inside a user's message stays text.
  std::vector<TokenId> token_ids;
};

/// A model's vocabulary and chat template. It never changes; copies share it, and are safe to use from any thread.
class NYBBLE_API Tokenizer {
 public:
  /// `model` is as for Model::load. It needs no weights, and none are downloaded unless they share a GGUF file with it.
  static Tokenizer load(const std::string& model);

  /// That of a model that is loaded already, perhaps from memory.
  explicit Tokenizer(const Model& model);

  /// With `add_special`, the ids have whatever the model expects around a text, such as BOS.
  std::vector<TokenId> encode(std::string_view text, bool add_special = true) const;
  std::string decode(std::span<const TokenId> ids, bool spell_special = false) const;

  /// Renders the chat template, up to where the assistant's answer begins. Throws if the model has none.
  ChatPrompt render(const std::vector<Message>& messages, const TemplateOptions& options = {}) const;

  int64_t size() const;
  /// The token that is spelled so in the vocabulary, such as "<|im_end|>".
  std::optional<TokenId> find(std::string_view spelling) const;

 private:
  friend class LanguageModel;
  explicit Tokenizer(std::shared_ptr<const generate::Prompter> prompter) : prompter_(std::move(prompter)) {}

  std::shared_ptr<const generate::Prompter> prompter_;
};

}  // namespace nybble
